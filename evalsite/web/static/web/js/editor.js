// Turns <textarea data-editor="json"> into an Ace editor. The textarea keeps the value.
import { each } from "./events.js";

const ACE = document.body.dataset.ace;
const JSONATA_RULES = [
  { token: "comment", regex: /\/\*.*?\*\// },
  { token: "string", regex: /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/ },
  { token: "support.function", regex: /\$\w+(?=\()/ },
  { token: "variable", regex: /\$\w*/ },
  { token: "constant", regex: /\b(?:true|false|null|\d+(?:\.\d+)?)\b/ },
  { token: "keyword", regex: /\b(?:and|or|in|function)\b|~>|:=|[&?=<>]|!=/ },
  { token: "text", regex: /\w+|`[^`]*`/ },
];
const TEMPLATE_RULES = [{ token: "variable", regex: /\$\{\{.*?\}\}/ }];

function load(tag, attributes) {
  return new Promise((resolve, reject) => {
    const element = Object.assign(document.createElement(tag), attributes);
    Object.assign(element, { onload: resolve, onerror: reject });
    document.head.prepend(element);
  });
}

async function loadAce() {
  await Promise.all([
    load("link", { rel: "stylesheet", href: `${ACE}css/ace.css` }),
    load("script", { src: `${ACE}ace.js` }),
  ]);
  ace.config.set("useStrictCSP", true);
  ace.config.set("basePath", ACE);
}

function modeFor(language) {
  if (language === "json" || language === "yaml") return `ace/mode/${language}`;
  const { Mode } = ace.require("ace/mode/text");
  const { TextHighlightRules } = ace.require("ace/mode/text_highlight_rules");
  const rules = new TextHighlightRules();
  rules.$rules = { start: (language === "jsonata" ? JSONATA_RULES : TEMPLATE_RULES).map((rule) => ({ ...rule })) };
  return Object.assign(new Mode(), { $highlightRules: rules });
}

function jsonErrors(editor) {
  const text = editor.getValue();
  try {
    if (text.trim()) JSON.parse(text);
    return [];
  } catch ({ message }) {
    const index = Number(message.match(/position (\d+)/)?.[1] ?? text.length);
    const { row } = editor.session.doc.indexToPosition(index);
    return [{ row, type: "error", text: message }];
  }
}

function createEditor(textarea) {
  const holder = Object.assign(document.createElement("div"), { className: "editor" });
  textarea.after(holder);
  const editor = ace.edit(holder, {
    value: textarea.value,
    useWorker: false,
    theme: { cssClass: "ace-evalsite" },
    minLines: textarea.rows,
    maxLines: Math.max(textarea.rows, 30),
    showGutter: textarea.rows > 2,
    readOnly: textarea.readOnly || textarea.matches(":disabled"),
    placeholder: textarea.placeholder,
    textInputAriaLabel: textarea.labels[0]?.textContent ?? textarea.ariaLabel ?? "Code",
    tabSize: 2,
    wrap: true,
    showPrintMargin: false,
    showFoldWidgets: false,
    highlightActiveLine: false,
    highlightGutterLine: false,
  });
  editor.session.setMode(modeFor(textarea.dataset.editor));
  editor.renderer.setScrollMargin(6, 6);
  editor.renderer.setPadding(8);
  // Tab moves on, as in any other field.
  editor.commands.removeCommands(["indent", "outdent", "find", "replace", "showSettingsMenu"]);
  return editor;
}

function connect(textarea, editor) {
  let isFollowing = false;
  editor.on("change", () => {
    if (textarea.dataset.editor === "json") editor.session.setAnnotations(jsonErrors(editor));
    if (isFollowing) return;
    textarea.value = editor.getValue();
    textarea.dispatchEvent(new Event("input", { bubbles: true }));
  });
  textarea.addEventListener("input", () => {
    if (textarea.value === editor.getValue()) return;
    isFollowing = true;
    editor.setValue(textarea.value, 1);
    isFollowing = false;
  });
  let atFocus;
  editor.on("focus", () => (atFocus = textarea.value));
  editor.on("blur", () => {
    if (textarea.value !== atFocus) textarea.dispatchEvent(new Event("change", { bubbles: true }));
  });
  for (const type of ["input", "change"]) {
    editor.container.addEventListener(type, (event) => event.stopPropagation());
  }
  textarea.tabIndex = -1;
  textarea.labels[0]?.addEventListener("click", () => setTimeout(() => editor.focus()));
  if (document.activeElement === textarea) editor.focus();
}

let loading;
each("textarea[data-editor]", async (textarea) => {
  await (loading ??= loadAce());
  if (textarea.isConnected) connect(textarea, createEditor(textarea));
});
