/** Requests to one server: the key, the project, errors and paging. */

import createClient, { type Client } from "openapi-fetch";

import type { paths, Problem, Schemas } from "./types.js";

const PAGE_SIZE = 500;

export interface ClientOptions {
  /** The server's address, such as `https://evals.example.com`. */
  apiUrl: string;
  /** An API key, or an OIDC token. */
  apiKey: string;
  /** A project's name or id. A key needs none, since it belongs to one. */
  projectId?: string;
  fetch?: (request: Request) => Promise<Response>;
}

/** The server refused, or did not answer as evalsite does. */
export class ApiError extends Error {
  override name = "ApiError";
  readonly status: number;
  readonly code: string;
  /** Each mistake, and its place. */
  readonly problems: Problem[];

  constructor(status: number, body: unknown) {
    const error = (body as Partial<Schemas["Error"]> | undefined)?.error;
    super(error?.message ?? `The server answered HTTP ${status}, but not as evalsite does.`);
    this.status = status;
    this.code = error?.code ?? "unexpected_answer";
    this.problems = error?.problems ?? [];
  }
}

export function connect({ apiUrl, apiKey, projectId, fetch }: ClientOptions): Client<paths> {
  if (!/^https?:\/\//i.test(apiUrl)) throw new TypeError("apiUrl starts with http:// or https://.");
  // Checked here, because the error of `Headers` would quote the key.
  if (!/^[!-~]+$/.test(apiKey?.trim() ?? "")) {
    throw new TypeError("apiKey is missing, or holds a space or a character that is not ASCII.");
  }
  const api = createClient<paths>({
    baseUrl: apiUrl.replace(/(\/api\/v1)?\/*$/, ""),
    headers: { Authorization: `Bearer ${apiKey.trim()}` },
    redirect: "manual",
    fetch,
  });
  api.use({
    async onRequest({ request }) {
      if (!projectId) return request;
      const url = new URL(request.url);
      if (!url.searchParams.has("project")) url.searchParams.set("project", projectId);
      // The body is read first: as a stream it would be sent with no length, which WSGI can't take.
      const { method, headers, redirect, signal } = request;
      const body = request.body && (await request.arrayBuffer());
      return new Request(url, { method, headers, redirect, signal, body });
    },
  });
  return api;
}

type Answer<T> = { data?: T; error?: unknown; response: Response };

/** The body of a good answer. Any other is thrown as an `ApiError`. */
export async function bodyOf<T>(pending: Promise<Answer<T>>): Promise<T> {
  const { data, error, response } = await pending;
  if (!response.ok) throw new ApiError(response.status, error);
  return data as T;
}

type Paging = { page: number; page_size: number };
type Page<T> = { results: T[]; next?: string | null };

/** Every item of a list. Pages go by number, since `next` may name another address. */
export async function allOf<T>(ask: (paging: Paging) => Promise<Answer<Page<T>>>): Promise<T[]> {
  const items: T[] = [];
  for (let page = 1; ; page++) {
    const { results, next } = await bodyOf(ask({ page, page_size: PAGE_SIZE }));
    items.push(...results);
    if (!next) return items;
  }
}
