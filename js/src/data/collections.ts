/** The value under a key, made first if there is none. Beyond `most` entries, the oldest is forgotten. */
export function obtain<K, V>(map: Map<K, V>, key: K, make: () => NoInfer<V>, most = Infinity): V {
  if (!map.has(key)) map.set(key, make());
  if (map.size > most) map.delete(map.keys().next().value!);
  return map.get(key)!;
}

/** A function that remembers its result for as long as its argument lives. */
export function memo<K extends object, V>(make: (key: K) => V): (key: K) => V {
  const known = new WeakMap<K, V>();
  return (key) => (known.has(key) ? known : known.set(key, make(key))).get(key)!;
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}
