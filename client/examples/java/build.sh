#!/usr/bin/env bash
# Builds FOLDER/adadelta.jar from the .proto files, with these Debian packages:
#   default-jdk-headless protobuf-compiler protobuf-compiler-grpc-java-plugin libgrpc-java
#   libprotobuf-java libguava-java libnetty-java libnetty-tcnative-java libperfmark-java
#   libgeronimo-annotation-1.3-spec-java
#
# Usage: build.sh FOLDER
#        STEPWELL_TLS_CA=cert.pem STEPWELL_TOKEN=... java -jar FOLDER/adadelta.jar [ADDRESS]
set -euo pipefail

out=${1:?usage: build.sh FOLDER}
here=$(dirname "$0")
proto=$here/../../../proto
# Debian's libgrpc-java does not declare what it needs.
jars=(/usr/share/java/{grpc-{api,context,core,netty,protobuf,protobuf-lite,stub},protobuf,guava}.jar
  /usr/share/java/{netty-{buffer,codec,codec-http,codec-http2,common,handler},perfmark-api}.jar
  /usr/share/java/{netty-{resolver,tcnative,transport},jctools-core,geronimo-annotation-1.3-spec}.jar)

mkdir -p "$out/generated" "$out/classes/META-INF/native"
# Debian's Netty can negotiate HTTP/2 in TLS only with this library, which it seeks by another name.
cp /usr/lib/*/jni/libnetty-tcnative.so "$out/classes/META-INF/native/libnetty_tcnative.so"
/usr/bin/protoc --proto_path="$proto" --java_out="$out/generated" \
  --plugin=protoc-gen-grpc-java=/usr/bin/grpc_java_plugin --grpc-java_out="$out/generated" \
  "$proto"/stepwell/v1/*.proto
javac -J-XX:TieredStopAtLevel=1 -d "$out/classes" -sourcepath "$out/generated" \
  -classpath "$(IFS=: && echo "${jars[*]}")" "$here"/*.java
{ echo "Class-Path: " && printf '  %s\n' "${jars[@]}"; } >"$out/manifest"
jar --create --file "$out/adadelta.jar" --main-class Adadelta --manifest "$out/manifest" \
  -C "$out/classes" .
