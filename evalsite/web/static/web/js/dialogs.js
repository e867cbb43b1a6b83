// The dialog, the side panel, and asking before something is done.
import { on } from "./events.js";

const FIRST_FIELD =
  ".overlay-body :is(input:not([type=hidden], [type=radio], [type=checkbox], [readonly]), select, textarea)";

/** Resolves to "yes", "other" or "". `question` is a title that ends in "?", and then the detail. */
export function ask(question, { yes = "Confirm", no = "Cancel", other = "", danger = false }) {
  const dialog = document.getElementById("confirm");
  const button = (value) => dialog.querySelector(`[value="${value}"]`);
  const [, title, text] = question.match(/^(.*?\?)\s+(.+)$/s) ?? [null, question, ""];
  dialog.querySelector("#confirm-title").textContent = title;
  dialog.querySelector("#confirm-text").textContent = text;
  button("").textContent = no;
  button("yes").textContent = yes;
  button("yes").classList.toggle("danger", danger);
  Object.assign(button("other"), { textContent: other, hidden: !other });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true });
  });
}

async function confirmed(question, source) {
  return (await ask(question, { yes: source.dataset.confirmLabel, danger: source.matches(".danger") })) === "yes";
}

let approved = null;
on(
  "click",
  "[data-confirm]",
  async (button, event) => {
    if (button === approved) return;
    event.preventDefault();
    event.stopPropagation();
    if (!(await confirmed(button.dataset.confirm, button))) return;
    approved = button;
    button.click();
    approved = null;
  },
  { capture: true },
);

document.addEventListener("htmx:confirm", async (event) => {
  const { question, elt, issueRequest } = event.detail;
  if (!question) return;
  event.preventDefault();
  if (await confirmed(question, elt)) issueRequest(true);
});

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (!target.matches("dialog") || !target.childElementCount) return;
  if (!target.open) target.showModal();
  const wanted = target.querySelector(".stale, [aria-invalid=true], [autofocus]");
  (wanted ?? (target.id === "dialog" ? target.querySelector(FIRST_FIELD) : null))?.focus();
});

// The cross and a click outside ask to close, as Escape does. Cancel says what the user wants.
function dismiss(dialog) {
  if (dialog.dispatchEvent(new Event("cancel", { cancelable: true }))) dialog.close();
}

on("click", "[data-close]", (button) => {
  const dialog = button.closest("dialog");
  if (!dialog) history.back();
  else if (button.closest(".overlay-header")) dismiss(dialog);
  else dialog.close();
});
on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("mousedown", "#panel", (panel, event) => {
  if (event.target !== panel) return;
  event.preventDefault();
  dismiss(panel);
});

for (const overlay of document.querySelectorAll("#dialog, #panel")) {
  overlay.addEventListener("close", () => {
    if (overlay.open) return;
    // However the dialog is closed, a link with `data-on-close` is followed.
    const link = overlay.querySelector("a[data-on-close]");
    if (link) location.assign(link.href);
    overlay.replaceChildren();
  });
}

// A view can send these with `HX-Trigger`.
for (const id of ["dialog", "panel"]) {
  document.addEventListener(`close-${id}`, () => document.getElementById(id).close());
}
