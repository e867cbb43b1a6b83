import { on } from "../web/js/events.js";
import { isLeaving } from "../web/js/requests.js";
import { isUnsaved } from "../web/js/unsaved.js";

const comment = document.querySelector("#comment");

// On an answer that has a verdict, Back and Next save a changed comment with it.
on("click", "a[data-saves]", (link, event) => {
  const { form } = comment;
  if (!isUnsaved(form)) return;
  event.preventDefault();
  form.elements.then.value = link.dataset.saves;
  form.requestSubmit(form.querySelector("[aria-pressed=true]"));
  form.elements.then.value = "";
});

// Each control names its keys in `aria-keyshortcuts`. In the comment box, keys are text.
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
  if (isLeaving() || isElsewhere || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`#content [aria-keyshortcuts~="${CSS.escape(event.key)}" i]`);
  if (!control) return;
  event.preventDefault();
  if (control === comment) comment.focus();
  else control.click();
});
