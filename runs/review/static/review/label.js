// Each control names its keys in `aria-keyshortcuts`. In the comment box, keys are text.
const comment = document.querySelector("#comment");
let sent = false;

document.querySelector("#label-form").addEventListener("submit", () => (sent = true));
window.addEventListener("pageshow", () => (sent = false));

document.addEventListener("keydown", (event) => {
  if (event.target === comment) {
    if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey && !event.isComposing)) {
      event.preventDefault();
      comment.blur();
    }
    return;
  }
  const isElsewhere = event.target.closest("input, textarea, select, dialog");
  // A key that is held down must not label answers that nobody has read.
  if (sent || isElsewhere || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`#content [aria-keyshortcuts~="${CSS.escape(event.key)}" i]`);
  if (!control) return;
  event.preventDefault();
  if (control === comment) comment.focus();
  else control.click();
});
