/** Handle an event on any element that matches, now or after a swap. */
export function on(type, selector, handle, options) {
  document.addEventListener(
    type,
    (event) => {
      const element = event.target.closest?.(selector);
      if (element) handle(element, event);
    },
    options,
  );
}

/** Prepare each element that matches, once, now or after a swap. */
export function each(selector, prepare) {
  const prepared = new WeakSet();
  const visit = () => {
    for (const element of document.querySelectorAll(selector)) {
      if (prepared.has(element)) continue;
      prepared.add(element);
      prepare(element);
    }
  };
  visit();
  document.addEventListener("htmx:load", visit);
}
