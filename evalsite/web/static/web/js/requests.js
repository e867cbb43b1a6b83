// What holds for every htmx request.
import { toast } from "./toasts.js";

document.addEventListener("htmx:configRequest", ({ detail }) => {
  const token = document.querySelector("[name=csrfmiddlewaretoken]");
  if (token) detail.headers["X-CSRFToken"] = token.value;
});

// A live check must not follow the form's own submission, which may rename what it checks.
let submitted = null;
window.addEventListener("submit", (event) => {
  if (!event.defaultPrevented) submitted = event.target;
});
for (const type of ["pageshow", "input"]) window.addEventListener(type, () => (submitted = null), true);
document.addEventListener("htmx:beforeRequest", (event) => {
  if (submitted?.contains(event.detail.elt)) event.preventDefault();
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
