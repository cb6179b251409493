// Reaches Stepwell over TLS with a token, and sends requests again safely.

import static io.grpc.Metadata.ASCII_STRING_MARSHALLER;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.base.Throwables;
import com.google.common.io.BaseEncoding;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import javax.net.ssl.SSLHandshakeException;
import stepwell.v1.SessionServiceGrpc;
import stepwell.v1.SessionServiceGrpc.SessionServiceBlockingStub;

final class Service implements AutoCloseable {
  private static final Duration RETRY_TIME = Duration.ofSeconds(60);
  private static final long PAUSE_MS = 100;

  // How gRPC and proxies report a call that broke off.
  private static final Set<Code> LOST_CODES =
      Set.of(Code.UNAVAILABLE, Code.CANCELLED, Code.INTERNAL, Code.UNKNOWN,
          Code.RESOURCE_EXHAUSTED, Code.DEADLINE_EXCEEDED);
  // With these reasons the server says that it did nothing, and may be asked again.
  private static final Set<String> PUT_OFF_REASONS = Set.of("UNAVAILABLE", "STORE_CONFLICT");

  static final class Failure extends Exception {
    // The server's last reason, or "".
    final String reason;

    Failure(StatusRuntimeException error, String reason, boolean inDoubt) {
      super((inDoubt ? "the outcome is unknown: " : "") + Throwables.getRootCause(error).getMessage(),
          error);
      this.reason = reason;
    }
  }

  private final ManagedChannel channel;
  private final String token;

  Service(String address, File authority, String token) throws IOException {
    var tls = TlsChannelCredentials.newBuilder().trustManager(authority).build();
    this.channel = Grpc.newChannelBuilder(address, tls).keepAliveTime(40, TimeUnit.SECONDS).build();
    this.token = token;
  }

  // Sends a request until it is answered. A change must carry its `write_id`, `request_id` or, for
  // a delete, its `incarnation`: these let the server apply it once, however often it arrives.
  <T> T call(String sessionId, Function<SessionServiceBlockingStub, T> send)
      throws Failure, InterruptedException {
    var headers = new Metadata();
    headers.put(key("authorization"), "Bearer " + token);
    // Lets a proxy send all the calls for one session to the same replica.
    headers.put(
        key("stepwell-route"), BaseEncoding.base16().lowerCase().encode(sessionId.getBytes(UTF_8)));
    var stub = SessionServiceGrpc.newBlockingStub(channel)
        .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers));

    Instant deadline = null;
    boolean inDoubt = false;
    while (true) {
      try {
        return send.apply(stub);
      } catch (StatusRuntimeException error) {
        String reason = reasonOf(error);
        boolean unanswered = reason.isEmpty() ? wasLost(error) : reason.equals("OUTCOME_UNKNOWN");
        // Even a refusal settles nothing while an earlier attempt may still land.
        inDoubt |= unanswered;
        if (deadline == null) deadline = Instant.now().plus(RETRY_TIME);
        if (!(unanswered || PUT_OFF_REASONS.contains(reason)) || Instant.now().isAfter(deadline)) {
          throw new Failure(error, reason, inDoubt);
        }
        Thread.sleep(PAUSE_MS);
        channel.resetConnectBackoff();
      }
    }
  }

  @Override
  public void close() {
    channel.shutdownNow();
  }

  private static boolean wasLost(StatusRuntimeException error) {
    // A certificate that is not trusted has the code UNAVAILABLE too, but will not mend itself.
    return LOST_CODES.contains(error.getStatus().getCode())
        && !(error.getCause() instanceof SSLHandshakeException);
  }

  private static String reasonOf(StatusRuntimeException error) {
    Metadata trailers = error.getTrailers();
    String reason = trailers == null ? null : trailers.get(key("stepwell-reason"));
    return reason == null ? "" : reason;
  }

  private static Metadata.Key<String> key(String name) {
    return Metadata.Key.of(name, ASCII_STRING_MARSHALLER);
  }
}
