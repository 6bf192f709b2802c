/**
 * A cache whose entries weigh about `capacity` at most. It has two generations, and drops the older
 * whole when the younger is full, so a hit on a recent entry is one lookup and reorders nothing.
 */
export class BoundedCache<V> {
  readonly #generationCapacity: number;
  readonly #weigh: (key: string, value: V) => number;
  #young = new Map<string, V>();
  #old = new Map<string, V>();
  /** The weight of all that was put in `#young`, never above `#generationCapacity`. */
  #weight = 0;

  constructor(capacity: number, weigh: (key: string, value: V) => number = () => 1) {
    this.#generationCapacity = capacity / 2;
    this.#weigh = weigh;
  }

  get(key: string): V | undefined {
    const recent = this.#young.get(key);
    if (recent !== undefined) return recent;
    const value = this.#old.get(key);
    if (value !== undefined) this.set(key, value);
    return value;
  }

  set(key: string, value: V): V {
    const weight = this.#weigh(key, value);
    if (weight > this.#generationCapacity) return value;
    if (this.#weight + weight > this.#generationCapacity) {
      this.#old = this.#young;
      this.#young = new Map();
      this.#weight = 0;
    }
    this.#weight += weight;
    this.#young.set(key, value);
    return value;
  }
}
