// Keeps records in the browser. Where the browser will not, the page works without them.

const KEY = "logitgate.playground";
const VERSION = 1;

class Store {
  #area;
  /** After a save that failed, what is stored is older than what the page has. */
  isBehind = false;

  constructor(area) {
    this.#area = area;
  }

  load() {
    try {
      const record = JSON.parse(window[this.#area].getItem(KEY));
      return record.version === VERSION ? record : undefined;
    } catch {
      return undefined;
    }
  }

  save(record) {
    try {
      window[this.#area].setItem(KEY, JSON.stringify({ version: VERSION, ...record }));
      this.isBehind = false;
    } catch {
      this.isBehind = true; // it is full or forbidden
    }
  }
}

/** The tab's own, so that a reload does not bring another tab's work. */
export const tab = new Store("sessionStorage");
/** What outlasts a tab. Any other tab may have changed it since this one last looked. */
export const shared = new Store("localStorage");
