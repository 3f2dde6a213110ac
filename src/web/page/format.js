export const count = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const utc = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");

export function span(seconds) {
  for (const [unit, size] of [["day", 86400], ["hour", 3600], ["minute", 60]]) {
    if (seconds >= 2 * size || seconds === size) return counted(Math.floor(seconds / size), unit);
  }
  return counted(Math.floor(seconds), "second");
}

export function ago(time, now) {
  if (time == null) return "never";
  const seconds = (now - new Date(time)) / 1000;
  return seconds < -1 ? utc(time) : seconds < 5 ? "just now" : `${span(seconds)} ago`;
}

export function bytes(number) {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), 4);
  return `${+(number / 1000 ** power).toFixed(1)} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

export function newRows(model, now) {
  if (model.kind === "VIEW") return "–";
  const limit = model.freshness_seconds == null ? "" : ` (limit ${span(model.freshness_seconds)})`;
  return ago(model.last_rows_at, now) + limit;
}

export function pending(model) {
  if (model.source_error) return "unknown";
  if (model.pending_bytes == null) return "…";
  const size = model.pending_bytes > 0 ? ` (${bytes(model.pending_bytes)})` : "";
  const wait = model.lag_seconds >= 5 ? `, for ${span(model.lag_seconds)}` : "";
  return (model.pending ?? "nothing") + size + wait;
}

// A sentence for each thing that is wrong with the model.
export const troubles = (model, now) => [
  model.blocked_reason && `Blocked: ${model.blocked_reason}`,
  model.error,
  // A failure is often that very fault, after its place in the project.
  !model.error?.includes(model.source_error) && model.source_error,
  model.stale && `Stale. New rows: ${newRows(model, now)}`,
  model.rejected?.in_last_load > 0 && `Its last load rejected ${counted(model.rejected.in_last_load, "row")}.`,
].filter(Boolean);
