"use strict";
const section = document.getElementById("steps");
const list = document.getElementById("step-list");
const articles = [...document.querySelectorAll("#stage article")];
const links = [...list.querySelectorAll("a")];
const [previous, next, place] = ["previous", "next", "place"].map((id) => document.getElementById(id));
let current = 0;

// As an image, a picture can neither run anything nor fetch anything.
async function unpack(figure) {
  const packed = figure?.dataset.svg;
  if (!packed) return;
  delete figure.dataset.svg;
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const svg = new Blob([await new Response(stream).arrayBuffer()], { type: "image/svg+xml" });
  figure.querySelector("img").src = URL.createObjectURL(svg);
}

function show(position) {
  current = Math.max(0, Math.min(articles.length - 1, position));
  articles.forEach((article, each) => {
    article.hidden = each !== current;
    links[each].setAttribute("aria-current", each === current);
    if (Math.abs(each - current) <= 1) unpack(article.querySelector("figure"));
  });
  place.textContent = [articles[current].id.slice("step-".length), section.dataset.last]
    .map((number) => Number(number).toLocaleString("en"))
    .join(" of ");
  previous.disabled = current === 0;
  next.disabled = current === articles.length - 1;
  list.scrollTop = links[current].offsetTop - list.clientHeight / 2;
}

function go(position) {
  show(position);
  const { top, bottom } = section.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight) section.scrollIntoView();
  history.replaceState(null, "", `#${articles[current].id}`);
}

function startOfPass(direction) {
  const starts = [...list.children].map((group) => links.indexOf(group.querySelector("a")));
  const found = direction > 0 ? starts.find((start) => start > current) : starts.findLast((start) => start < current);
  return found ?? current;
}

const positionOf = (id) => articles.findIndex((article) => article.id === id);

function followAddress() {
  const position = positionOf(location.hash.slice(1));
  if (position >= 0) go(position);
}

function onKey(event) {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(event.shiftKey ? startOfPass(direction) : current + direction);
}

function onClick(event) {
  const link = event.target.closest("a[href^='#step-']");
  if (link) {
    event.preventDefault();
    const position = positionOf(link.hash.slice(1));
    if (position >= 0) go(position);
  } else if (event.target.matches("figure img")) {
    event.target.parentElement.classList.toggle("full");
  }
}

if (articles.length) {
  section.querySelector(".controls").hidden = false;
  previous.addEventListener("click", () => go(current - 1));
  next.addEventListener("click", () => go(current + 1));
  addEventListener("keydown", onKey);
  addEventListener("click", onClick);
  addEventListener("hashchange", followAddress);
  show(positionOf(section.dataset.start));
  followAddress();
}

// The table of values opens at the one that first goes wrong.
for (const row of document.querySelectorAll("tr.first")) {
  const frame = row.closest(".scroll");
  frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
}
