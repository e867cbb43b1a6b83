// What holds for every request that a page sends: it goes once, and its failure is told.
import { on } from "./events.js";
import { toast, withdraw } from "./toasts.js";

const UNREACHABLE = "The server can't be reached.";
// A page that was stopped while it loaded gives no event, so its forms come back by themselves.
const LOCKED_MS = 10_000;

// The cookie is newer than the page after signing in again in another tab.
function csrfToken() {
  const cookie = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  return cookie ?? document.querySelector("[name=csrfmiddlewaretoken]")?.value;
}

on("formdata", "form", (_, { formData }) => {
  if (formData.has("csrfmiddlewaretoken")) formData.set("csrfmiddlewaretoken", csrfToken());
});

document.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.headers["X-CSRFToken"] = csrfToken();
  detail.formData.delete("csrfmiddlewaretoken");
  // A live check sends the form's values, but is not its submission.
  if (!detail.elt.matches("form")) detail.formData.delete("once");
});

// The second half of a double click would land on whatever the first one brought up.
on(
  "click",
  "button",
  (button, event) => {
    if (event.detail < 2 || button.type !== "submit" || !button.form || button.name === "step") return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
on("keydown", "form :is(input, button)", (_, event) => event.key === "Enter" && event.repeat && event.preventDefault());

// From a submission until the next page has come, nothing more is posted. Nor is a live check,
// since the submission may rename what it checks.
let leavingSince = 0;

export const isLeaving = () => Date.now() - leavingSince < LOCKED_MS;

window.addEventListener(
  "submit",
  (event) => {
    const form = event.target;
    if (!form.elements.once || !(isLeaving() || form.matches(".htmx-request"))) return;
    // A choice that submits by itself waits its turn.
    if (!isLeaving() && !event.submitter) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
window.addEventListener("submit", ({ defaultPrevented, target }) => {
  if (!defaultPrevented && target.elements.once) leavingSince = Date.now();
});
document.addEventListener("htmx:beforeRequest", (event) => isLeaving() && event.preventDefault());
window.addEventListener("input", () => (leavingSince = 0), { capture: true });

// A browser loads nothing for an address that differs only in its fragment.
window.addEventListener("hashchange", () => isLeaving() && location.reload());

// To go back and send a form again is meant.
window.addEventListener("pageshow", ({ persisted }) => {
  leavingSince = 0;
  if (!persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  for (const input of document.querySelectorAll("[name=once]")) input.value += Date.now();
});

document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr, elt } }) => {
  withdraw(UNREACHABLE);
  if (xhr.getResponseHeader("HX-Redirect") && elt.matches("form")) leavingSince = Date.now();
  for (const [level, text] of JSON.parse(xhr.getResponseHeader("X-Messages") ?? "[]")) toast(level, text);
});

document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const isJson = xhr.getResponseHeader("Content-Type") === "application/json";
  const message = isJson && JSON.parse(xhr.responseText).error?.message;
  toast("error", message || `The server answered with status ${xhr.status}.`);
});

// A browser won't send a file that has changed since it was chosen, and calls that a network error.
async function changedFile(element) {
  for (const input of element.querySelectorAll("[type=file]")) {
    try {
      await input.files[0]?.slice(0, 1).arrayBuffer();
    } catch {
      return input;
    }
  }
}

document.addEventListener("htmx:sendError", async ({ target }) => {
  const input = await changedFile(target);
  if (!input) return toast("error", UNREACHABLE);
  toast("warning", `${input.files[0].name} has changed since you chose it. Choose it again.`);
  input.value = "";
});
