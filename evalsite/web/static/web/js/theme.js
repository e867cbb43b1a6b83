// Runs before the first paint, so that a dark page never flashes white.
// Django's admin keeps its theme under the same name.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "auto";
document.documentElement.dataset.sidebar = localStorage.getItem("sidebar") ?? "open";
