// One stateless replica of online_models.js. It learns from whichever events it is handed, and
// keeps nothing between them.

import {createHash} from 'node:crypto';

import {call, connect} from './service.js';

const BUCKETS = 1024;

function bucketOf(feature) {
  return createHash('sha256').update(feature).digest().readUInt32LE() % BUCKETS;
}

// Takes one step of logistic regression on hashed features.
async function learn(client, {id, model: sessionId, features, clicked}) {
  const {session} = await call(client, 'createSession', {
    sessionId,
    existOk: true,
    optimizer: {adagrad: {lr: 0.5}},
    generated: [{name: 'w', dtype: 'DTYPE_FLOAT64', shape: [BUCKETS]}],
  });
  const {incarnation} = session;
  const rows = {indices: features.map(bucketOf)};
  const read = await call(client, 'readSession', {sessionId, incarnation, rows: {w: rows}});
  const score = read.parameters[0].values.reduce((sum, weight) => sum + weight);
  const error = 1 / (1 + Math.exp(-score)) - Number(clicked);
  const {repeated} = await call(client, 'step', {
    sessionId,
    incarnation,
    gradients: [{name: 'w', rows, values: features.map(() => error)}],
    reply: 'REPLY_NONE',
    // Named after the event, the step is applied once, whichever replicas send it and however often.
    writeId: {writer: id, sequence: 1, knownStep: read.step},
  });
  return {repeated, predicted: Math.abs(error) < 0.5};
}

const client = await connect(process.argv[2]);
process.on('message', async ({delivery, event}) => {
  process.send({delivery, outcome: await learn(client, event)});
});
process.on('disconnect', () => client.close());
process.send('ready');
