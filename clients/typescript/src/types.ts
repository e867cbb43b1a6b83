/** Short names for the types that are generated from the OpenAPI schema. */

import type { components, paths } from "./schema.js";

export type { components, paths };
export type Schemas = components["schemas"];

export type Dataset = Schemas["Dataset"];
export type DatasetItem = Schemas["Case"];
export type DatasetItemInput = Schemas["CaseInputRequest"];
export type Evaluator = Schemas["Evaluator"];
export type Target = Schemas["Target"];
export type Suite = Schemas["SuiteDetail"];
export type RunConfig = Schemas["RunConfig"];
export type Run = Schemas["Run"];
export type RunSummary = Schemas["Summary"];
export type Problem = Schemas["Problem"];

type Route = keyof paths extends `/api/v1/${infer Rest}` ? Rest : never;

/** The query parameters of a GET route, such as `Query<"runs">`. */
export type Query<R extends Route> = paths[`/api/v1/${R}`] extends {
  get: { parameters: { query?: infer Parameters } };
}
  ? NonNullable<Parameters>
  : never;

/** A list's filters. The client does the paging. */
export type Filters<R extends Route> = Omit<Query<R>, "page" | "page_size">;
