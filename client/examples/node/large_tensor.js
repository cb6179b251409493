// Steps a tensor far past gRPC's 4 MiB message limit, in chunks, with that limit left as it is.
// Usage: node large_tensor.js [ADDRESS]

import {randomUUID} from 'node:crypto';
import {once} from 'node:events';

import {call, connect, routeTo} from './service.js';

const SIZE = 5_000_000;
const CHUNK_BYTES = 1 << 20;

const client = await connect(process.argv[2]);
const sessionId = `large-${randomUUID()}`;
const stream = client.stream(routeTo(sessionId));
const replies = stream[Symbol.asyncIterator]();

// The request announces the payload's size. The server acts when the last byte has arrived.
async function send(request, array) {
  const payload = Buffer.from(array.buffer);
  stream.write({...request, payloadSize: payload.length});
  for (let at = 0; at < payload.length; at += CHUNK_BYTES) {
    const chunk = payload.subarray(at, at + CHUNK_BYTES);
    if (!stream.write({chunk})) await once(stream, 'drain');
  }
}

// A reply comes the same way, and may bring its first chunk with it.
async function receive() {
  const {value: reply} = await replies.next();
  const payload = new Uint8Array(reply.payloadSize);
  let filled = 0;
  for (let message = reply; ; message = (await replies.next()).value) {
    payload.set(message.chunk, filled);
    filled += message.chunk.length;
    if (filled === payload.length) return {reply, array: new Float32Array(payload.buffer)};
  }
}

const tensor = {name: 'w', dtype: 'DTYPE_FLOAT32', shape: [SIZE]}; // No values: see the payload.
await send(
    {createSession: {sessionId, optimizer: {sgd: {lr: 0.5}}, parameters: [tensor]}},
    new Float32Array(SIZE));
const {incarnation} = (await receive()).reply.createSession.session;

const gradient = new Float32Array(SIZE).map((_, i) => i);
await send({step: {sessionId, incarnation, gradients: [tensor]}}, gradient);
const {reply, array: w} = await receive();
stream.end();
await replies.next();

await call(client, 'deleteSession', {sessionId, incarnation});
client.close();
console.log(`step ${reply.step.step} moved ${w.length} parameters; the last is ${w.at(-1)}`);
