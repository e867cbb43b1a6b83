// The admin has no dialogs of its own, so the browser asks before a changed form is left.
const form = document.querySelector("form:has([name=once])");
let isUnsaved = Boolean(form.querySelector("[data-unsaved]"));

form.addEventListener("input", () => (isUnsaved = true));
form.addEventListener("submit", () => (isUnsaved = false));
window.addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
