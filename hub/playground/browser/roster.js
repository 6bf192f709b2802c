/** Who has the page's own matcher, on any node. */
export class Roster {
  static #MAX_NAMES = 50;
  /** The least time between two requests, however many subscribers come and go. */
  static #PAUSE = 250;
  /** The latest request was refused. Polling would only fill the hub's log. */
  refused = false;
  #list;
  #note;
  #client;
  #matcher;
  #loading = false;
  /** Something has changed since the latest request left. */
  #stale = false;

  constructor(list, note, client) {
    this.#list = list;
    this.#note = note;
    this.#client = client;
  }

  async refresh(matcher) {
    this.#matcher = matcher;
    this.#stale = true;
    if (this.#loading) return;
    this.#loading = true;
    while (this.#stale) {
      this.#stale = this.refused = false;
      try {
        this.#show(await this.#client.subscriptions(this.#matcher));
      } catch (error) {
        this.refused = Boolean(error.final);
        this.#list.replaceChildren();
        this.#note.textContent = `Cannot list the subscribers. ${error.message}`;
      }
      await new Promise((resolve) => setTimeout(resolve, Roster.#PAUSE));
    }
    this.#loading = false;
  }

  #show(subscriptions) {
    const shown = subscriptions.slice(0, Roster.#MAX_NAMES);
    this.#list.replaceChildren(...shown.map(({ subscriber, payload }) => {
      const named = typeof payload?.name === "string" && payload.name;
      const name = named ? named.slice(0, 60) : `Subscriber ${subscriber.slice(-4)}`;
      const you = name === this.#client.name;
      const item = document.createElement("li");
      return Object.assign(
        item,
        you ? { textContent: `${name} (you)`, className: "you" } : {
          textContent: name,
        },
      );
    }));
    const { length } = subscriptions;
    const count = `${length} subscriber${length === 1 ? "" : "s"} to ${this.#matcher.match}`;
    this.#note.textContent = length > 1 ? count : `${count}. Open another tab to add one.`;
  }
}
