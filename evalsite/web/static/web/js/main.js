import "./dialogs.js";
import "./editor.js";
import "./forms.js";
import "./grid.js";
import "./menus.js";
import "./requests.js";
import "./shell.js";
import "./unsaved.js";
