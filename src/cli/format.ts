/** A count, with its thousands apart. `Intl` would add its own start-up to every command. */
export function count(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** A count of things: "1 event", "2 events". */
export function several(value: number, thing: string): string {
  return `${count(value)} ${thing}${value === 1 ? "" : "s"}`;
}

/** A length of time, in its two largest units. */
export function duration(seconds: number): string {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const whole = Math.round(seconds);
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(whole / unit));
  if (minutes === 0) return `${whole}s`;
  if (hours === 0) return `${minutes}m${whole % 60}s`;
  return days === 0 ? `${hours}h${minutes % 60}m` : `${days}d${hours % 24}h`;
}
