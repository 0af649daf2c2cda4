// Shows one episode and one step at a time. Without it, and in print, they all show.
"use strict";

const COLOURS = 8;
const listActions = (steps) => [...new Set([...steps].map((step) => step.dataset.action))].sort();
const allActions = listActions(document.querySelectorAll(".step"));
const coloured = allActions.length <= COLOURS;
const getColourClass = (action) => (coloured ? `colour-${allActions.indexOf(action)}` : "");

function appendElement(parent, tag, className, textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

function showOnly(elements, shown) {
  elements.forEach((element, index) => element.classList.toggle("away", index !== shown));
}

function fillLegend(legend, steps) {
  for (const action of coloured ? listActions(steps) : []) {
    appendElement(legend, "bdi", `key ${getColourClass(action)}`, action);
  }
  if (steps.some((step) => step.matches(".unexpected"))) {
    appendElement(legend, "span", "key unexpected", "not the rules’ first choice");
  }
}

function makeStepper(episode) {
  const steps = [...episode.querySelectorAll(".step")];
  const [controls, timeline, legend, back, forward, status] = [
    ".controls", ".timeline", ".legend", ".back", ".forward", "[role=status]",
  ].map((selector) => episode.querySelector(selector));
  const last = steps.length - 1;
  let current = 0;

  const marks = steps.map((step, index) => {
    const mark = appendElement(timeline, "button", getColourClass(step.dataset.action), index + 1);
    mark.classList.toggle("unexpected", step.matches(".unexpected"));
    mark.title = step.querySelector("h4").textContent;
    mark.addEventListener("click", () => goToStep(index));
    return mark;
  });

  function goToStep(index) {
    current = Math.max(0, Math.min(last, index));
    showOnly(steps, current);
    marks.forEach((mark, markIndex) => {
      mark.tabIndex = markIndex === current ? 0 : -1;
      mark.setAttribute("aria-current", markIndex === current ? "step" : "false");
    });
    // Scrolling forces a layout, which would be repeated for every episode during loading.
    if (!controls.hidden) timeline.scrollTop = marks[current].offsetTop - timeline.clientHeight / 2;
    // Not `disabled`, which would drop the keyboard's focus at either end.
    back.setAttribute("aria-disabled", current === 0);
    forward.setAttribute("aria-disabled", current === last);
    status.textContent = `${current + 1} of ${steps.length}`;
    appendElement(status, "span", "spoken", `, ${marks[current].title}`);
  }

  back.addEventListener("click", () => goToStep(current - 1));
  forward.addEventListener("click", () => goToStep(current + 1));
  controls.addEventListener("keydown", (event) => {
    const target = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last }[event.key];
    if (target === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    goToStep(target);
    if (timeline.contains(event.target)) marks[current].focus();
  });
  fillLegend(legend, steps);
  episode.querySelector(".steps").classList.add("scripted");
  goToStep(0);
  controls.hidden = last === 0;
}

const episodes = [...document.querySelectorAll(".episode")];
episodes.forEach(makeStepper);
if (episodes.length > 1) {
  const chooser = document.querySelector(".chooser");
  chooser.addEventListener("change", (event) => showOnly(episodes, event.target.selectedIndex));
  chooser.hidden = false;
  showOnly(episodes, 0);
}
