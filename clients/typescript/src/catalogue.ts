/** What runs are made from: datasets, their items, evaluators, targets, suites and configurations. */

import type { Client } from "openapi-fetch";

import { allOf, bodyOf, type ClientOptions, connect } from "./connection.js";
import type { DatasetItemInput, Filters, paths, Schemas } from "./types.js";

/** The parameters of a route that addresses one thing. */
export const at = (id: string) => ({ path: { id } });
const itemAt = (dataset_id: string, id: number) => ({ path: { dataset_id, id } });

export class Catalogue {
  /** Every route, typed: `client.api.GET("/api/v1/metrics")`. */
  readonly api: Client<paths>;

  constructor(options: ClientOptions) {
    this.api = connect(options);
  }

  listDatasets(filters: Filters<"datasets"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/datasets", { params: { query: { ...filters, ...page } } }),
    );
  }

  getDataset(id: string) {
    return bodyOf(this.api.GET("/api/v1/datasets/{id}", { params: at(id) }));
  }

  createDataset(body: Schemas["NewDatasetRequest"]) {
    return bodyOf(this.api.POST("/api/v1/datasets", { body }));
  }

  updateDataset(id: string, body: Schemas["PatchedDatasetRequest"]) {
    return bodyOf(this.api.PATCH("/api/v1/datasets/{id}", { params: at(id), body }));
  }

  async deleteDataset(id: string) {
    await bodyOf(this.api.DELETE("/api/v1/datasets/{id}", { params: at(id) }));
  }

  listDatasetItems(datasetId: string, filters: Filters<"datasets/{dataset_id}/cases"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/datasets/{dataset_id}/cases", {
        params: { path: { dataset_id: datasetId }, query: { ...filters, ...page } },
      }),
    );
  }

  getDatasetItem(datasetId: string, id: number) {
    const params = itemAt(datasetId, id);
    return bodyOf(this.api.GET("/api/v1/datasets/{dataset_id}/cases/{id}", { params }));
  }

  createDatasetItem(datasetId: string, body: DatasetItemInput) {
    const params = { path: { dataset_id: datasetId } };
    return bodyOf(this.api.POST("/api/v1/datasets/{dataset_id}/cases", { params, body }));
  }

  /** Adds all or none, as one version of the dataset. The report has their `ids`. */
  createDatasetItems(datasetId: string, cases: DatasetItemInput[]) {
    const request = { params: { path: { dataset_id: datasetId } }, body: { cases } };
    return bodyOf(this.api.POST("/api/v1/datasets/{dataset_id}/cases/bulk", request));
  }

  updateDatasetItem(datasetId: string, id: number, body: DatasetItemInput) {
    const params = itemAt(datasetId, id);
    return bodyOf(this.api.PATCH("/api/v1/datasets/{dataset_id}/cases/{id}", { params, body }));
  }

  async deleteDatasetItem(datasetId: string, id: number) {
    const params = itemAt(datasetId, id);
    await bodyOf(this.api.DELETE("/api/v1/datasets/{dataset_id}/cases/{id}", { params }));
  }

  listEvaluators(filters: Filters<"evaluators"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/evaluators", { params: { query: { ...filters, ...page } } }),
    );
  }

  getEvaluator(id: string) {
    return bodyOf(this.api.GET("/api/v1/evaluators/{id}", { params: at(id) }));
  }

  createEvaluator(body: Schemas["EvaluatorRequest"]) {
    return bodyOf(this.api.POST("/api/v1/evaluators", { body }));
  }

  updateEvaluator(id: string, body: Schemas["PatchedEvaluatorRequest"]) {
    return bodyOf(this.api.PATCH("/api/v1/evaluators/{id}", { params: at(id), body }));
  }

  async deleteEvaluator(id: string) {
    await bodyOf(this.api.DELETE("/api/v1/evaluators/{id}", { params: at(id) }));
  }

  listTargets(filters: Filters<"targets"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/targets", { params: { query: { ...filters, ...page } } }),
    );
  }

  getTarget(id: string) {
    return bodyOf(this.api.GET("/api/v1/targets/{id}", { params: at(id) }));
  }

  createTarget(body: Schemas["TargetRequest"]) {
    return bodyOf(this.api.POST("/api/v1/targets", { body }));
  }

  updateTarget(id: string, body: Schemas["PatchedTargetRequest"]) {
    return bodyOf(this.api.PATCH("/api/v1/targets/{id}", { params: at(id), body }));
  }

  async deleteTarget(id: string) {
    await bodyOf(this.api.DELETE("/api/v1/targets/{id}", { params: at(id) }));
  }

  listSuites(filters: Filters<"suites"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/suites", { params: { query: { ...filters, ...page } } }),
    );
  }

  getSuite(id: string) {
    return bodyOf(this.api.GET("/api/v1/suites/{id}", { params: at(id) }));
  }

  createSuite(body: Schemas["SuiteDetailRequest"]) {
    return bodyOf(this.api.POST("/api/v1/suites", { body }));
  }

  updateSuite(id: string, body: Schemas["PatchedSuiteDetailRequest"]) {
    return bodyOf(this.api.PATCH("/api/v1/suites/{id}", { params: at(id), body }));
  }

  async deleteSuite(id: string) {
    await bodyOf(this.api.DELETE("/api/v1/suites/{id}", { params: at(id) }));
  }

  listDatasetRunConfigs(filters: Filters<"run-configs"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/run-configs", { params: { query: { ...filters, ...page } } }),
    );
  }

  getDatasetRunConfig(id: string) {
    return bodyOf(this.api.GET("/api/v1/run-configs/{id}", { params: at(id) }));
  }

  createDatasetRunConfig(body: Schemas["RunConfigRequest"]) {
    return bodyOf(this.api.POST("/api/v1/run-configs", { body }));
  }

  updateDatasetRunConfig(id: string, body: Schemas["PatchedRunConfigRequest"]) {
    return bodyOf(this.api.PATCH("/api/v1/run-configs/{id}", { params: at(id), body }));
  }

  async deleteDatasetRunConfig(id: string) {
    await bodyOf(this.api.DELETE("/api/v1/run-configs/{id}", { params: at(id) }));
  }
}
