// Keeps a grid of runs up to date, without losing a selection, an open menu or the focus.
const BUSY_MS = 1500;
const IDLE_MS = 8000;

const rowsOf = (root) => [...root.querySelectorAll("[data-run]")];
const idsOf = (root) => rowsOf(root).map((row) => row.dataset.run).join();
const isInUse = (element) => element.querySelector(":popover-open, :focus-visible");
// Each rendering gives a menu a new id.
const shapeOf = (element) => element.innerHTML.replaceAll(/menu-[0-9a-f]{8}/g, "");

function replace(shown, fresh) {
  if (!fresh || isInUse(shown) || shapeOf(shown) === shapeOf(fresh)) return;
  shown.replaceChildren(...fresh.childNodes);
  htmx.process(shown);
}

function show(page) {
  const [body, freshBody] = [document, page].map((root) => root.getElementById("grid-body"));
  if (!freshBody) return;
  for (const element of document.querySelectorAll("[data-live]")) {
    replace(element, page.getElementById(element.id));
  }
  const sameRuns = idsOf(body) === idsOf(freshBody);
  if (!sameRuns && !isInUse(body) && !body.querySelector("[name=selected]:checked")) {
    replace(body, freshBody);
    return;
  }
  for (const row of rowsOf(body)) {
    const fresh = freshBody.querySelector(`[data-run="${row.dataset.run}"]`);
    for (const cell of fresh ? row.querySelectorAll("td:not(.select)") : []) {
      replace(cell, fresh.cells[cell.cellIndex]);
    }
  }
}

async function refresh() {
  const address = location.href;
  try {
    const reply = await fetch(address, { redirect: "manual" });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.ok && address === location.href) show(page);
  } catch {
    // The server may be restarting. The next turn tries again.
  }
}

function keepFresh() {
  const isBusy = document.querySelector("[data-active-run]");
  setTimeout(async () => {
    if (!document.hidden) await refresh();
    keepFresh();
  }, isBusy ? BUSY_MS : IDLE_MS);
}

if (document.querySelector("[data-live-runs]")) keepFresh();
