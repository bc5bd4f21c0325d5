// Runs in the search's worker. The theme ranks a rare word above a common one, and so `adamw` above `adam`.
{
  const post = postMessage;
  let query;
  addEventListener("message", (event) => (query = event.data.data));

  // For `conv2d`: `hs.conv2d`, then `hs.Conv2D` if there were one, then `hs.layers.conv2d`, then `hs.depthwise_conv2d`.
  const closeness = (result) => {
    const name = result.title.replace(/<.*?>/g, "").trim();
    const asked = query.trim().replace(/^tensorflow_hs\./, "hs.").replace(/\(\)?$/, "");
    const whole = [asked, `hs.${asked}`];
    const tests = [
      name.endsWith(`_${asked}`),
      name === asked || name.endsWith(`.${asked}`),
      whole.some((each) => each.toLowerCase() === name.toLowerCase()) && name.includes("."),
      whole.includes(name) && name.includes("."),
    ];
    return result.location.includes("#tensorflow_hs.") ? tests.lastIndexOf(true) + 1 : 0;
  };

  self.postMessage = (message) => {
    const pages = message.data?.items ?? [];
    const close = pages.flat().filter(closeness).sort((a, b) => closeness(b) - closeness(a));
    pages.unshift(...close.slice(0, 5).map((result) => [result]));
    post(message);
  };
}
