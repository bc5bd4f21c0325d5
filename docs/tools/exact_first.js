// Runs in the search's worker. The theme ranks a rare word above a common one, and so `adamw` above `adam`.
{
  const post = postMessage;
  let query;
  addEventListener("message", (event) => (query = event.data.data));

  // For `variable`: `hs.variable`, then `hs.Variable`, then `hs.ref.variable`, then `hs.initialized_variable`.
  const closeness = (result) => {
    const name = result.location.split("#tensorflow_hs.")[1] ?? "";
    const asked = query.trim().replace(/^(tensorflow_)?hs\.|\(\)?$/g, "");
    const tests = [name.endsWith(`_${asked}`), name.endsWith(`.${asked}`), name.toLowerCase() === asked.toLowerCase()];
    return [...tests, name === asked].lastIndexOf(true) + 1;
  };

  self.postMessage = (message) => {
    const pages = message.data?.items ?? [];
    const close = pages.flat().filter(closeness).sort((a, b) => closeness(b) - closeness(a));
    pages.unshift(...close.slice(0, 5).map((result, i) => [{ ...result, score: 1e12 - i }]));
    post(message);
  };
}
