// Stateless replicas share a thousand sparse click models. This process plays the queue that feeds
// them, and delivers some events twice. Each is still counted once.
// Usage: node online_models.js [ADDRESS [MODELS [EVENTS]]]

import {fork} from 'node:child_process';
import {randomInt, randomUUID} from 'node:crypto';
import {once} from 'node:events';
import {URL} from 'node:url';

import {call, connect} from './service.js';

const REPLICAS = 3;
const IN_FLIGHT = 16;
const TWICE_EVERY = 7;

const [address = '127.0.0.1:50051', ...counts] = process.argv.slice(2);
const [modelCount = 1000, eventCount = 14000] = counts.map(Number);
const run = randomUUID();
const models = Array.from({length: modelCount}, (_, i) => `clicks-${run}-${i}`);

// The users of each model like half of the topics.
function eventAt(index) {
  const model = index % modelCount;
  const topic = randomInt(4);
  return {
    id: `event-${index}`,
    model: models[model],
    features: ['bias', `topic=${topic}`, `page=${randomInt(10000)}`],
    clicked: (model + topic) % 2 === 0,
  };
}

// Returns the process, and a function that hands it an event and resolves to the outcome.
async function startReplica() {
  const child = fork(new URL('replica.js', import.meta.url), [address]);
  child.on('exit', (code) => {
    if (code !== 0) throw new Error('a replica failed');
  });
  await once(child, 'message');
  const waiting = new Map();
  child.on('message', ({delivery, outcome}) => {
    waiting.get(delivery)(outcome);
    waiting.delete(delivery);
  });
  const deliver = (event) => new Promise((resolve) => {
    const delivery = randomUUID();
    waiting.set(delivery, resolve);
    child.send({delivery, event});
  });
  return {child, deliver};
}

async function forEachIndex(count, work) {
  let next = 0;
  await Promise.all(Array.from({length: IN_FLIGHT}, async () => {
    while (next < count) await work(next++);
  }));
}

const client = await connect(address);
const replicas = await Promise.all(Array.from({length: REPLICAS}, startReplica));
const totals = {deliveries: 0, repeats: 0, predicted: 0};

async function deliver(event, turn) {
  const {repeated, predicted} = await replicas[turn % REPLICAS].deliver(event);
  totals.deliveries++;
  if (repeated) totals.repeats++;
  else if (predicted) totals.predicted++;
}

await forEachIndex(eventCount, async (index) => {
  const event = eventAt(index);
  const first = deliver(event, index);
  if (index % TWICE_EVERY === 0) {
    // Half of the second deliveries race with the first, and the others come after it.
    if (index % (2 * TWICE_EVERY) === 0) await first;
    await deliver(event, index + 1);
  }
  await first;
});
for (const {child} of replicas) child.disconnect();

let steps = 0;
await forEachIndex(Math.min(modelCount, eventCount), async (index) => {
  const {session} = await call(client, 'getSession', {sessionId: models[index]});
  const {sessionId, incarnation, step} = session;
  steps += step;
  if (step !== Math.ceil((eventCount - index) / modelCount)) {
    throw new Error(`${sessionId} miscounted its events`);
  }
  await call(client, 'deleteSession', {sessionId, incarnation});
});
client.close();
console.log(`${eventCount} events in ${totals.deliveries} deliveries: ${totals.repeats} repeats`);
console.log(`${modelCount} models took ${steps} steps`);
console.log(`predicted before learning: ${(totals.predicted / eventCount).toFixed(2)}`);
