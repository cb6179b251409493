// Reaches Stepwell with nothing but its .proto files, and sends requests again safely.

import path from 'node:path';
import {setTimeout as sleep} from 'node:timers/promises';
import {fileURLToPath} from 'node:url';
import {promisify} from 'node:util';

import grpc from '@grpc/grpc-js';
import protoLoader from '@grpc/proto-loader';

const CONNECT_MS = 2000;
const RETRY_MS = 60000;
const PAUSE_MS = 100;

// How gRPC and proxies report a call that broke off.
const {UNAVAILABLE, CANCELLED, INTERNAL, UNKNOWN, RESOURCE_EXHAUSTED} = grpc.status;
const LOST_CODES = [UNAVAILABLE, CANCELLED, INTERNAL, UNKNOWN, RESOURCE_EXHAUSTED];
// With these reasons the server says that it did nothing, and may be asked again.
const PUT_OFF_REASONS = ['UNAVAILABLE', 'STORE_CONFLICT'];

export async function connect(address = '127.0.0.1:50051') {
  const definition = protoLoader.loadSync('stepwell/v1/session_service.proto', {
    includeDirs: [path.join(fileURLToPath(import.meta.url), '../../../../proto')],
    // Otherwise a zero field is undefined, and a step number is a Long.
    defaults: true,
    longs: Number,
  });
  const {SessionService} = grpc.loadPackageDefinition(definition).stepwell.v1;
  const client = new SessionService(address, grpc.credentials.createInsecure(), {
    'grpc.initial_reconnect_backoff_ms': 100,
    'grpc.max_reconnect_backoff_ms': 500,
    'grpc.keepalive_time_ms': 40000,
  });
  try {
    await promisify(client.waitForReady).call(client, Date.now() + CONNECT_MS);
  } catch (cause) {
    throw new Error(`no server answered at ${address}`, {cause});
  }
  return client;
}

// Lets a proxy send all the calls for one session to the same replica.
export function routeTo(sessionId = '') {
  const metadata = new grpc.Metadata();
  metadata.set('stepwell-route', Buffer.from(sessionId).toString('hex'));
  return metadata;
}

function reasonOf(error) {
  return error.metadata?.get('stepwell-reason')[0];
}

// Sends a request until it is answered. A change must carry its `writeId`, `requestId` or, for a
// delete, its `incarnation`: these let the server apply it once, however often it arrives.
export async function call(client, method, request) {
  let deadline;
  let inDoubt = false;
  for (;;) {
    try {
      return await promisify(client[method]).call(client, request, routeTo(request.sessionId));
    } catch (error) {
      const reason = reasonOf(error);
      const unanswered = reason ? reason === 'OUTCOME_UNKNOWN' : LOST_CODES.includes(error.code);
      inDoubt ||= unanswered;
      deadline ??= Date.now() + RETRY_MS;
      if ((unanswered || PUT_OFF_REASONS.includes(reason)) && Date.now() < deadline) {
        await sleep(PAUSE_MS);
      } else if (!inDoubt || reason === 'STALE_GRADIENT') {
        throw error;
      } else if (method === 'deleteSession' && reason === 'SESSION_NOT_FOUND') {
        return {}; // The lost attempt did its work.
      } else {
        // Even a refusal settles nothing while an earlier attempt may still land.
        throw new Error(`the outcome of ${method} is unknown`, {cause: error});
      }
    }
  }
}
