export { EvaluationClient, type WaitOptions } from "./client.js";
export { ApiError, type ClientOptions } from "./connection.js";
export type * from "./types.js";
