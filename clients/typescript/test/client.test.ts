/** Against a real server and a model that echoes, both started by tests/clients/test_typescript.py. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { ApiError, EvaluationClient } from "../src/index.js";

const { EVALSITE_URL = "", EVALSITE_API_KEY = "", MODEL_URL = "" } = process.env;
const options = { apiUrl: EVALSITE_URL, apiKey: EVALSITE_API_KEY };
const client = new EvaluationClient({ ...options, projectId: "team" });

const item = (text: string) => ({
  name: text,
  input: { messages: [{ role: "user", content: text }] },
  expectedOutput: [{ role: "assistant", content: text }],
});
const names = (things: { name?: string | null }[]) => things.map((each) => each.name);
const refusal = (status: number) => (error: unknown) =>
  error instanceof ApiError && error.status === status;

test("datasets and their items", async () => {
  const { id } = await client.createDataset({ name: "draft" });
  await client.updateDataset(id, { name: "greetings & more" });
  assert.deepEqual(names(await client.listDatasets({ name: "greetings & more" })), [
    "greetings & more",
  ]);

  const first = await client.createDatasetItem(id, item("héllo"));
  const many = Array.from({ length: 600 }, (_, number) => item(`item ${number}`));
  assert.equal((await client.createDatasetItems(id, many)).ids.length, 600);
  assert.deepEqual(names(await client.listDatasetItems(id)), ["héllo", ...names(many)]);

  await client.updateDatasetItem(id, first.id, { name: "renamed" });
  assert.equal((await client.getDatasetItem(id, first.id)).name, "renamed");
  await client.deleteDatasetItem(id, first.id);
  assert.equal((await client.getDataset(id)).case_count, 600);
  await client.deleteDataset(id);
  await assert.rejects(client.getDataset(id), refusal(404));
});

test("a configuration is run, rerun, compared and scored again", async () => {
  const dataset = await client.createDataset({ name: "support", cases: ["a", "b"].map(item) });
  const agent = await client.createTarget({ name: "agent", url: MODEL_URL, model: "agent" });
  const judge = await client.createTarget({ name: "judge", url: MODEL_URL, model: "judge" });
  const kind = await client.createEvaluator({ name: "kind", prompt: "Kind?", judge: judge.id });
  const suite = await client.createSuite({ name: "support", dataset: "support", target: "agent" });
  const config = await client.createDatasetRunConfig({
    name: "nightly",
    suite: suite.id,
    targets: [agent.id],
    evaluators: [kind.id],
  });

  const run = await client.triggerDatasetRun(config.id);
  const statuses: unknown[] = [];
  const summary = await client.waitForRun(run.id, { onProgress: (r) => statuses.push(r.status) });
  assert.deepEqual([summary.score, summary.exit_code, statuses.at(-1)], [1, 0, "completed"]);
  const results = await client.listEvaluationResults(run.id);
  assert.deepEqual(results.map((each) => each.preview), ["a", "b"]);
  const whole = await client.getEvaluationResult(run.id, 1);
  assert.deepEqual(whole.steps[0]?.scores[0]?.outputs, { passed: 1 });
  assert.match(await (await client.exportRun(run.id, { format: "junit" })).text(), /tests="2"/);
  assert.equal((await client.getOverview()).suites[0]?.score, 1);
  assert.equal((await client.getRunFailures(run.id)).failing, 0);
  assert.equal((await client.priceExplanation(run.id)).calls, 0);
  await assert.rejects(client.explainRun(run.id), refusal(409));
  assert.equal((await client.listSideBySide(run.id)).length, 2);
  assert.deepEqual((await client.getSuspectItems(suite.id)).cases, []);
  await client.pinBaseline(suite.id, run.id);

  await client.createDatasetItem(dataset.id, item("rude"));
  const rerun = await client.rerunDatasetRun(run.id);
  assert.equal((await client.waitForRun(rerun.id)).score?.toFixed(2), "0.67");
  const [comparison] = (await client.compareRuns(rerun.id)).comparisons;
  assert.deepEqual([comparison?.cases.paired, comparison?.cases.unpaired], [2, 1]);
  const ofConfig = await client.listDatasetRuns({ config: config.id });
  assert.deepEqual(ofConfig.map((each) => each.id), [rerun.id, run.id]);

  const unjudged = await client.triggerSuiteRun(suite.id);
  assert.equal((await client.waitForRun(unjudged.id)).score, null);
  const batch = await client.triggerBatchEvaluation(unjudged.id, { evaluators: ["kind"] });
  assert.equal((await client.waitForRun(batch.id)).trials.scored, 3);

  await client.updateSuite(suite.id, { metrics: [{ evaluator: "kind" }] });
  const answers = [{ case: "a", answer: "rude" }];
  const imported = await client.importAnswers(suite.id, { answers, only_answered: true });
  assert.equal((await client.waitForRun(imported.id)).score, 0);
  await assert.rejects(client.cancelDatasetRun(imported.id), refusal(409));
  await client.deleteDatasetRun(imported.id);
  await assert.rejects(client.waitForRun(imported.id), refusal(404));

  await client.updateDatasetRunConfig(config.id, { description: "c" });
  await client.updateEvaluator(kind.id, { description: "e" });
  await client.updateTarget(agent.id, { description: "t" });
  assert.equal((await client.getDatasetRunConfig(config.id)).description, "c");
  assert.equal((await client.getEvaluator(kind.id)).description, "e");
  assert.equal((await client.getTarget(agent.id)).description, "t");
  assert.equal((await client.getSuite(suite.id)).metrics?.length, 1);

  await client.deleteDatasetRunConfig(config.id);
  assert.deepEqual(await client.listDatasetRunConfigs(), []);
  await client.deleteSuite(suite.id);
  await client.deleteEvaluator(kind.id);
  await client.deleteTarget(agent.id);
  assert.deepEqual([await client.listSuites(), await client.listEvaluators()], [[], []]);
  assert.deepEqual(names(await client.listTargets()), ["judge"]);
});

test("conversations are sent, watched and deleted", async () => {
  const messages = [
    { role: "user", content: "Hello?" },
    { role: "assistant", content: "Hello." },
  ];
  const { ids } = await client.sendConversations([{ conversation_id: "chat-1", messages }]);
  assert.equal((await client.getConversation(ids[0]!)).conversation_id, "chat-1");

  const metrics = [{ type: "regex_match", config: { pattern: "Hello.*" } }];
  const monitor = await client.createMonitor({ name: "greets", metrics });
  assert.equal((await client.updateMonitor(monitor.id, { sample: 0 })).sample, 0);
  assert.deepEqual(names(await client.listMonitors()), ["greets"]);
  assert.deepEqual((await client.getMonitorTrend(monitor.id)).points, []);
  const run = await client.scoreConversations({ ids, monitor: monitor.id });
  assert.equal((await client.waitForRun(run.id)).score, 1);

  assert.equal((await client.deleteConversations({ ids })).count, 1);
  assert.deepEqual(await client.listConversations(), []);
  await client.deleteMonitor(monitor.id);
});

test("a mistake is a type error, and a refusal names its place", async () => {
  // @ts-expect-error: the generated types know that an evaluator needs a prompt
  const error = await client.createEvaluator({ name: "empty" }).catch((error: unknown) => error);
  assert.ok(error instanceof ApiError);
  assert.deepEqual([error.code, error.problems[0]?.path], ["invalid", "prompt"]);

  const as = (changes: object) => new EvaluationClient({ ...options, ...changes });
  await assert.rejects(as({ apiKey: "wrong" }).listDatasets(), refusal(401));
  await assert.rejects(as({ projectId: "other" }).createDataset({ name: "x" }), refusal(404));
  assert.throws(() => as({ apiKey: undefined }), /apiKey is missing/);
  assert.ok((await as({ apiUrl: `${EVALSITE_URL}/api/v1/` }).api.GET("/api/v1/metrics")).data);
});

test("a wait outlasts a restart, and ends when it is aborted", async () => {
  const replies = [
    () => new Response("<html>", { status: 502 }),
    () => Promise.reject(new TypeError("fetch failed")),
    () => Response.json({ status: "running" }),
  ];
  const flaky = new EvaluationClient({ ...options, fetch: async () => replies.shift()!() });
  const stop = new AbortController();
  const waiting = flaky.waitForRun("id", { signal: stop.signal, onProgress: () => stop.abort() });
  await assert.rejects(waiting, { name: "AbortError" });
  assert.equal(replies.length, 0);
});
