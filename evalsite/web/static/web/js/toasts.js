const SECONDS_SHOWN = { error: 20, warning: 12 };
const tray = document.getElementById("toasts");

function show(element, level) {
  tray.append(element);
  // Showing it again puts it above any dialog that has opened since.
  tray.togglePopover(false);
  tray.togglePopover(true);
  element.addEventListener("click", () => element.remove());
  setTimeout(() => element.remove(), 1000 * (SECONDS_SHOWN[level] ?? 5));
}

export function withdraw(text) {
  for (const element of [...tray.children]) if (element.textContent === text) element.remove();
}

/** Levels: success, info, warning, error. The same words are never shown twice at once. */
export function toast(level, text) {
  withdraw(text);
  const element = document.createElement("div");
  element.className = `toast ${level}`;
  element.textContent = text;
  show(element, level);
}

for (const element of [...tray.children]) show(element, element.classList[1]);
