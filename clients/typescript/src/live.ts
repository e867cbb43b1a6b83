/** Conversations from production, and the monitors that score them. */

import { at, Catalogue } from "./catalogue.js";
import { allOf, bodyOf } from "./connection.js";
import type { Filters, Query, Schemas } from "./types.js";

type Sent = Schemas["SentConversationRequest"];

export class LiveTraffic extends Catalogue {
  /** Stores all or none. An id that was sent before is replaced. */
  sendConversations(conversations: Sent[]) {
    // The route takes one or a list, and its schema tells only of the first.
    const body = conversations as unknown as Sent;
    return bodyOf(this.api.POST("/api/v1/conversations", { body }));
  }

  listConversations(filters: Filters<"conversations"> = {}) {
    return allOf((page) =>
      this.api.GET("/api/v1/conversations", { params: { query: { ...filters, ...page } } }),
    );
  }

  getConversation(id: string) {
    return bodyOf(this.api.GET("/api/v1/conversations/{id}", { params: at(id) }));
  }

  deleteConversations(body: Schemas["ChoiceRequest"]) {
    return bodyOf(this.api.POST("/api/v1/conversations/delete", { body }));
  }

  /** Scores the chosen ones now, as a run. */
  scoreConversations(body: Schemas["ScoringRequest"]) {
    return bodyOf(this.api.POST("/api/v1/conversations/score", { body }));
  }

  addConversationsToDataset(body: Schemas["ToDatasetRequest"]) {
    return bodyOf(this.api.POST("/api/v1/conversations/add-to-dataset", { body }));
  }

  listMonitors() {
    return allOf((query) => this.api.GET("/api/v1/monitors", { params: { query } }));
  }

  getMonitor(id: string) {
    return bodyOf(this.api.GET("/api/v1/monitors/{id}", { params: at(id) }));
  }

  createMonitor(body: Schemas["MonitorRequest"]) {
    return bodyOf(this.api.POST("/api/v1/monitors", { body }));
  }

  updateMonitor(id: string, body: Schemas["PatchedMonitorRequest"]) {
    return bodyOf(this.api.PATCH("/api/v1/monitors/{id}", { params: at(id), body }));
  }

  async deleteMonitor(id: string) {
    await bodyOf(this.api.DELETE("/api/v1/monitors/{id}", { params: at(id) }));
  }

  /** Its score over time, and by a key of the metadata. */
  getMonitorTrend(id: string, query: Query<"monitors/{id}/trend"> = {}) {
    return bodyOf(this.api.GET("/api/v1/monitors/{id}/trend", { params: { ...at(id), query } }));
  }
}
