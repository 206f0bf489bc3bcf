// Shows the name and values of the point nearest to the pointer. Names only ever become text nodes.
const tip = document.getElementById("tip");
const mark = document.getElementById("mark");
const reach = 40;

function hide() {
  tip.hidden = mark.hidden = true;
}

for (const figure of document.querySelectorAll("figure")) {
  const { byColumn, points } = JSON.parse(figure.querySelector("script").textContent);
  const image = figure.querySelector("svg");
  const show = (event) => {
    const box = image.getBoundingClientRect();
    const scale = box.width / image.viewBox.baseVal.width;
    const x = (event.clientX - box.left) / scale;
    const y = (event.clientY - box.top) / scale;
    const distance = (point) => Math.hypot(point[0] - x, byColumn ? 0 : point[1] - y);
    const nearest = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
    if (distance(nearest) > (byColumn ? Math.max(reach, 500 / points.length) : reach)) return hide();
    tip.textContent = nearest[2];
    tip.hidden = mark.hidden = false;
    mark.style.left = `${box.left + nearest[0] * scale}px`;
    mark.style.top = `${byColumn ? event.clientY : box.top + nearest[1] * scale}px`;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 16, innerWidth - tip.offsetWidth - 20))}px`;
    const below = event.clientY + 16 + tip.offsetHeight < innerHeight;
    tip.style.top = `${below ? event.clientY + 16 : event.clientY - 16 - tip.offsetHeight}px`;
  };
  figure.addEventListener("mousemove", show);
  figure.addEventListener("mouseleave", hide);
}
addEventListener("scroll", hide);
