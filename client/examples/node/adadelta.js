// Minimizes (x1-2)^2 + (x2-3)^2 with AdaDelta. The server may be killed and restarted meanwhile.
// Usage: node adadelta.js [ADDRESS]

import {randomUUID} from 'node:crypto';

import {call, connect} from './service.js';

const MINIMUM = [2, 3];
const TOLERANCE = 1e-4;
const MOST_STEPS = 1000;

const client = await connect(process.argv[2]);
let x = [0, 0];
const {session} = await call(client, 'createSession', {
  sessionId: `adadelta-${randomUUID()}`,
  optimizer: {adadelta: {rho: 0.9}},
  parameters: [{name: 'x', values: x}],
  requestId: randomUUID(),
});
const {sessionId, incarnation} = session;

const writer = randomUUID();
let step = session.step;
for (let sequence = 1; sequence <= MOST_STEPS; sequence++) {
  const gradient = x.map((value, i) => 2 * (value - MINIMUM[i]));
  const reply = await call(client, 'step', {
    sessionId,
    incarnation,
    gradients: [{name: 'x', values: gradient}],
    writeId: {writer, sequence, knownStep: step},
  });
  step = reply.step;
  x = reply.parameters[0].values;
  if (gradient.every((value) => Math.abs(value) < TOLERANCE)) break;
}

await call(client, 'deleteSession', {sessionId, incarnation});
client.close();
console.log(`stopped after ${step} steps at x1=${x[0]} x2=${x[1]}`);
