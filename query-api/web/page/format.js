// Numbers and times as people read them.

/** @type {[string, number][]} */
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];

/** @type {(milliseconds: number) => string} */
export function span(milliseconds) {
  const [unit, size] = UNITS.find(([, size]) => milliseconds >= size) ?? ["ms", 1];
  const amount = milliseconds / size;
  return `${amount < 10 ? Math.round(amount * 10) / 10 : Math.round(amount)} ${unit}`;
}

/** @type {(time: number, now: number) => string} */
export function relative(time, now) {
  const seconds = Math.round(Math.abs(time - now) / 1000);
  if (seconds < 2) return "just now";
  const [unit, size] = UNITS.find(([, size]) => seconds * 1000 >= size) ?? ["s", 1000];
  const length = `${Math.floor((seconds * 1000) / size)} ${unit}`;
  return time > now ? `in ${length}` : `${length} ago`;
}

/** @type {(time: number) => string} */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

/** @type {(time: number) => string} */
export const date = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** @type {(amount: number) => string} */
export const number = (amount) => amount.toLocaleString("en");

/** @type {(amount: number, one: string, many?: string) => string} */
export const count = (amount, one, many = `${one}s`) => `${number(amount)} ${amount === 1 ? one : many}`;

/** @type {(megahertz: number) => string} */
export const speed = (megahertz) => (megahertz < 1000 ? `${megahertz} MHz` : `${(megahertz / 1000).toFixed(1)} GHz`);

/** @type {(megabytes: number) => string} */
export const size = (megabytes) => (megabytes < 1024 ? `${megabytes} MB` : `${(megabytes / 1024).toFixed(1)} GB`);

/** @type {(id: string) => string} */
export const short = (id) => id.slice(0, 8);
