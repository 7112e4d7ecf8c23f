// Keeps a record in the browser. Where the browser will not, the page works without it.

const KEY = "logitgate.playground";
const VERSION = 1;
// The tab's own copy comes first, or a reload would bring another tab's work.
// The lasting copy is what a new tab starts with.
const AREAS = ["sessionStorage", "localStorage"];

// After a save that failed, what is stored is older than what the page has.
let isBehind = false;

export function load() {
  if (isBehind) return undefined;
  return AREAS.map(read).find((record) => record?.version === VERSION);
}

export function save(record) {
  const text = JSON.stringify({ version: VERSION, ...record });
  const [isInTab] = AREAS.map((area) => write(area, text));
  isBehind = !isInTab;
}

function write(area, text) {
  try {
    window[area].setItem(KEY, text);
    return true;
  } catch {
    return false; // it is full or forbidden
  }
}

function read(area) {
  try {
    return JSON.parse(window[area].getItem(KEY));
  } catch {
    return null;
  }
}
