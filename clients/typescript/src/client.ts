/** Starting runs, waiting for them, and reading their results. */

import { at } from "./catalogue.js";
import { allOf, ApiError, bodyOf } from "./connection.js";
import { LiveTraffic } from "./live.js";
import type { Filters, Query, Run, RunSummary, Schemas } from "./types.js";

const ENDED = ["completed", "failed", "cancelled"];
const BUSY = [429, 502, 503, 504];
const FIRST_POLL_MS = 100;
const SLOWEST_POLL_MS = 2000;
// About two minutes of polls, so that a wait outlasts a restart of the server.
const MOST_FAILED_POLLS = 60;

export interface WaitOptions {
  /** Ends the wait, not the run: `AbortSignal.timeout(600_000)`. */
  signal?: AbortSignal;
  onProgress?: (run: Run) => void;
}

const ofRun = (run_id: string) => ({ path: { run_id } });
const ofSuite = (suite_id: string) => ({ path: { suite_id } });

export class EvaluationClient extends LiveTraffic {
  /** Starts a run of a run configuration. */
  triggerDatasetRun(configId: string, body: Schemas["ConfiguredStartRequest"] = {}) {
    return bodyOf(this.api.POST("/api/v1/run-configs/{id}/run", { params: at(configId), body }));
  }

  /** Starts a run of a suite, on its own targets unless others are named. */
  triggerSuiteRun(suiteId: string, body: Schemas["StartRequest"] = {}) {
    const params = ofSuite(suiteId);
    return bodyOf(this.api.POST("/api/v1/suites/{suite_id}/runs", { params, body }));
  }

  /** A new run of the present items, with this run's configuration and evaluators. */
  rerunDatasetRun(id: string, body: Schemas["ConfiguredStartRequest"] = {}) {
    return bodyOf(this.api.POST("/api/v1/runs/{id}/rerun", { params: at(id), body }));
  }

  /** Scores a run's stored replies again, as a new run. No target is called. */
  triggerBatchEvaluation(runId: string, body: Schemas["RescoreRequest"] = {}) {
    return bodyOf(this.api.POST("/api/v1/runs/{id}/rescore", { params: at(runId), body }));
  }

  /** Scores answers that were made elsewhere, as a new run. */
  importAnswers(suiteId: string, body: Schemas["AnswerListRequest"]) {
    const params = ofSuite(suiteId);
    return bodyOf(this.api.POST("/api/v1/suites/{suite_id}/answers", { params, body }));
  }

  /** Newest first. */
  listDatasetRuns(filters: Filters<"runs"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/runs", { params: { query: { ...filters, ...page } } }),
    );
  }

  getDatasetRun(id: string, signal?: AbortSignal) {
    return bodyOf(this.api.GET("/api/v1/runs/{id}", { params: at(id), signal }));
  }

  cancelDatasetRun(id: string) {
    return bodyOf(this.api.POST("/api/v1/runs/{id}/cancel", { params: at(id) }));
  }

  async deleteDatasetRun(id: string) {
    await bodyOf(this.api.DELETE("/api/v1/runs/{id}", { params: at(id) }));
  }

  /** The summary, once the run has ended in whichever way. */
  async waitForRun(id: string, { signal, onProgress }: WaitOptions = {}): Promise<RunSummary> {
    let failures = 0;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(1.3 * pause, SLOWEST_POLL_MS)) {
      const run = await this.getDatasetRun(id, signal).catch((error: unknown) => {
        if (!mayPass(error) || ++failures > MOST_FAILED_POLLS) throw error;
      });
      if (run) {
        failures = 0;
        onProgress?.(run);
        if (ENDED.includes(run.status ?? "")) return this.getRunSummary(id, signal);
      }
      await sleep(pause, signal);
    }
  }

  getRunSummary(id: string, signal?: AbortSignal) {
    return bodyOf(this.api.GET("/api/v1/runs/{run_id}/summary", { params: ofRun(id), signal }));
  }

  /** A result for each item, target and repeat, with a preview of the answer. */
  listEvaluationResults(runId: string, filters: Filters<"runs/{run_id}/trials"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/runs/{run_id}/trials", {
        params: { ...ofRun(runId), query: { ...filters, ...page } },
      }),
    );
  }

  /** One result whole: each request and reply, and the evaluators' outputs and reasons. */
  getEvaluationResult(runId: string, number: number) {
    const params = { path: { run_id: runId, number } };
    return bodyOf(this.api.GET("/api/v1/runs/{run_id}/trials/{number}", { params }));
  }

  /** Compares a run with a base, by default its suite's pinned baseline. */
  compareRuns(id: string, query: Query<"runs/{run_id}/compare"> = {}) {
    const params = { ...ofRun(id), query };
    return bodyOf(this.api.GET("/api/v1/runs/{run_id}/compare", { params }));
  }

  /** Has a judge compare a run's answers with another's, as a new run. */
  judgePairs(id: string, body: Schemas["PairwiseRequest"]) {
    return bodyOf(this.api.POST("/api/v1/runs/{id}/pairwise", { params: at(id), body }));
  }

  /** A row for each item, with every target's result. */
  listSideBySide(runId: string, filters: Filters<"runs/{run_id}/side-by-side"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/runs/{run_id}/side-by-side", {
        params: { ...ofRun(runId), query: { ...filters, ...page } },
      }),
    );
  }

  /** The failing items in groups, with the causes that a judge has named. */
  getRunFailures(id: string, query: Query<"runs/{run_id}/failures"> = {}) {
    const params = { ...ofRun(id), query };
    return bodyOf(this.api.GET("/api/v1/runs/{run_id}/failures", { params }));
  }

  /** What `explainRun` would cost. */
  priceExplanation(id: string, query: Query<"runs/{run_id}/explanation"> = {}) {
    const params = { ...ofRun(id), query };
    return bodyOf(this.api.GET("/api/v1/runs/{run_id}/explanation", { params }));
  }

  /** Has a judge give each failure a cause. Follow it with `getRunFailures`. */
  explainRun(id: string, body: Schemas["ExplainRequest"] = {}) {
    return bodyOf(this.api.POST("/api/v1/runs/{run_id}/explanation", { params: ofRun(id), body }));
  }

  /** The items whose reference may be wrong. */
  getSuspectItems(suiteId: string) {
    return bodyOf(this.api.GET("/api/v1/suites/{suite_id}/suspects", { params: ofSuite(suiteId) }));
  }

  /** What needs attention in the project, and how each suite stands. */
  getOverview() {
    return bodyOf(this.api.GET("/api/v1/overview"));
  }

  pinBaseline(suiteId: string, runId: string) {
    const request = { params: ofSuite(suiteId), body: { run: runId } };
    return bodyOf(this.api.PUT("/api/v1/suites/{suite_id}/baseline", request));
  }

  exportRun(id: string, query: Query<"runs/{run_id}/export"> = {}): Promise<Blob> {
    const params = { ...ofRun(id), query };
    return bodyOf(this.api.GET("/api/v1/runs/{run_id}/export", { params, parseAs: "blob" }));
  }
}

/** `fetch` throws a TypeError when it gets no answer. */
function mayPass(error: unknown): boolean {
  return error instanceof ApiError ? BUSY.includes(error.status) : error instanceof TypeError;
}

function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, milliseconds);
    signal?.addEventListener("abort", abort, { once: true });
  });
}
