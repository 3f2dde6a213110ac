// All that the user has chosen stands after the # of the address, so it can be shared and reloaded.
// The overview has `q` and `state`. A model has `model`, the pages of its lists, and `whole`.

export const address = () => new URLSearchParams(location.hash.slice(1));

export const linkTo = (model) => `#${new URLSearchParams({ model })}`;

// The present address with these parameters changed. An empty one is left out.
export function linkWith(changes) {
  const parameters = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  return `#${parameters}`;
}
