// What holds for every htmx request.
import { toast } from "./toasts.js";

document.addEventListener("htmx:configRequest", ({ detail }) => {
  const token = document.querySelector("[name=csrfmiddlewaretoken]");
  if (token) detail.headers["X-CSRFToken"] = token.value;
});

document.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
  const messages = JSON.parse(detail.xhr.getResponseHeader("X-Messages") ?? "[]");
  for (const [level, text] of messages) toast(level, text);
});

document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const isJson = xhr.getResponseHeader("Content-Type") === "application/json";
  const message = isJson && JSON.parse(xhr.responseText).error?.message;
  toast("error", message || `The server answered with status ${xhr.status}.`);
});

document.addEventListener("htmx:sendError", () => toast("error", "The server can't be reached."));
