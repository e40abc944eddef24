// What both pages share: asking the server, the link from one to the other, and signing out.

import { html, reporting, sleep, svg } from "./dom.js";

const RETRY_MS = 700;

// Throws what the server says of a refusal. Without the token, the page gives way to its form.
export async function ask(address, options) {
  const answer = await fetch(address, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The connection is lost.");
  });
  if (answer.status === 401) location.reload();
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

export const askJson = async (address, options) => (await ask(address, options)).json();

// The streams, the objects' colours, `has_review` and `has_token`. It waits for the server.
export async function fetchSite() {
  for (;;) {
    const site = await askJson("streams").catch(() => null);
    if (site) return site;
    await sleep(RETRY_MS);
  }
}

function icon(name) {
  const element = svg("svg", { class: "icon" });
  element.append(svg("use", { href: `review-icons.svg#${name}` }));
  return element;
}

// `link` has the other page's `name` and `href`, if there is one.
export function showNav(site, link) {
  const nav = html("nav", { id: "nav" });
  if (link) {
    const anchor = html("a", { href: link.href, ariaLabel: link.name });
    anchor.append(icon(link.name.toLowerCase()), html("span", { textContent: link.name }));
    nav.append(anchor);
  }
  if (site.has_token) {
    const button = html("button", { id: "sign-out", className: "quiet" });
    button.title = button.ariaLabel = "Sign out";
    button.append(icon("sign-out"));
    button.onclick = reporting(async () => {
      await ask("sign-out", { method: "POST" });
      location.reload();
    });
    nav.append(button);
  }
  document.getElementById("nav")?.remove();
  if (nav.firstChild) document.querySelector("header").append(nav);
}
