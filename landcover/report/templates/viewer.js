// Stacks the pictures of the `viewer` macro, so that they can be zoomed, panned and swiped.
// Without this script they stand one after another.
{
  const viewer = document.currentScript.parentElement;
  const find = (selector) => viewer.querySelector(selector);
  const stage = find(".stage");
  const handle = find(".handle");
  const layers = [...viewer.querySelectorAll("figure")];
  const choosers = [...viewer.querySelectorAll("select")];
  const aspect = Number(viewer.dataset.aspect);
  const metres = Number(viewer.dataset.metres);
  const columns = Number(viewer.dataset.columns);
  // Lengths on the screen, in pixels.
  const LARGEST_PIXEL = 40;
  const LONGEST_BAR = 140;
  const KEY_STEP = 80;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

  let zoom = 1;
  // The middle of the view, as shares of the picture.
  let x = 0.5;
  let y = 0.5;
  let split = 0.5; // where the divider stands, as a share of the stage
  const fitted = () => Math.min(stage.clientWidth, stage.clientHeight * aspect);
  const deepest = () => Math.max(2, (LARGEST_PIXEL * columns) / fitted());

  // Keeps the view on the picture, along an axis of which the share `shown` is in view.
  function keepInside(middle, shown) {
    return shown >= 1 ? 0.5 : clamp(middle, shown / 2, 1 - shown / 2);
  }

  // Rounds down to 1, 2 or 5 times a power of ten.
  function roundDown(value) {
    const power = 10 ** Math.floor(Math.log10(value));
    return power * ([5, 2].find((digit) => digit * power <= value) ?? 1);
  }

  function draw() {
    const width = fitted() * zoom;
    const height = width / aspect;
    if (!width) return;
    x = keepInside(x, stage.clientWidth / width);
    y = keepInside(y, stage.clientHeight / height);
    const bar = roundDown((Math.min(LONGEST_BAR, stage.clientWidth / 4) * metres) / width);
    const lengths = {
      width,
      height,
      left: stage.clientWidth / 2 - x * width,
      top: stage.clientHeight / 2 - y * height,
      split: split * stage.clientWidth,
      bar: (bar / metres) * width,
    };
    for (const [name, length] of Object.entries(lengths)) {
      stage.style.setProperty(`--${name}`, `${length}px`);
    }
    const [count, unit] = bar >= 1000 ? [bar / 1000, "km"] : [bar, "m"];
    find(".ruler span").textContent = `${count.toLocaleString("en")} ${unit}`;
    handle.setAttribute("aria-valuenow", Math.round(100 * split));
    stage.classList.toggle("zoomed", zoom > 1);
    stage.classList.toggle("enlarged", width > 1.5 * columns);
  }

  function pan(across, down) {
    x -= across / (fitted() * zoom);
    y -= (down * aspect) / (fitted() * zoom);
  }

  // The ground at the given offset from the stage's middle stays where it is.
  function zoomBy(factor, [across, down] = [0, 0]) {
    pan(-across, -down);
    zoom = clamp(zoom * factor, 1, deepest());
    pan(across, down);
    draw();
  }

  function offset(event) {
    const box = stage.getBoundingClientRect();
    return [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
  }

  function swipe(share) {
    split = clamp(share, 0, 1);
    draw();
  }

  function choose() {
    layers.forEach((layer, index) => {
      for (const chooser of choosers) {
        layer.classList.toggle(chooser.name, Number(chooser.value) === index);
      }
    });
    for (const legend of viewer.querySelectorAll("[data-pictures]")) {
      const pictures = legend.dataset.pictures.split(" ");
      const isUsed = choosers.some((chooser) => pictures.includes(chooser.value));
      legend.classList.toggle("unused", !isUsed);
    }
  }

  const pointers = new Map(); // the offset of each finger or mouse that is down

  function middle() {
    const offsets = [...pointers.values()];
    const mean = (axis) => offsets.reduce((sum, point) => sum + point[axis], 0) / offsets.length;
    return [mean(0), mean(1)];
  }

  // The distance between two fingers, or 0 if there is only one.
  function spread() {
    const [first, second] = pointers.values();
    return second ? Math.hypot(first[0] - second[0], first[1] - second[1]) : 0;
  }

  stage.addEventListener("pointerdown", (event) => {
    if (event.button || event.target.closest("button")) return;
    (event.target === handle ? handle : stage).setPointerCapture(event.pointerId);
    if (event.target !== handle) pointers.set(event.pointerId, offset(event));
  });
  stage.addEventListener("pointermove", (event) => {
    if (handle.hasPointerCapture(event.pointerId)) {
      swipe(0.5 + offset(event)[0] / stage.clientWidth);
    }
    if (!pointers.has(event.pointerId)) return;
    const from = middle();
    const apart = spread();
    pointers.set(event.pointerId, offset(event));
    const to = middle();
    pan(to[0] - from[0], to[1] - from[1]);
    zoomBy(apart ? spread() / apart : 1, to);
  });
  for (const end of ["pointerup", "pointercancel"]) {
    stage.addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  // After a drag of the divider, the arrow keys still move the map.
  handle.addEventListener("mousedown", (event) => {
    event.preventDefault();
    stage.focus({ preventScroll: true });
  });
  stage.addEventListener("dblclick", (event) => {
    if (event.target === stage) zoomBy(2, offset(event));
  });
  stage.addEventListener("wheel", (event) => {
    // The wheel alone scrolls the page. A pinch on a touchpad comes as the wheel with Ctrl.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    let steps = event.deltaY / 200;
    if (event.deltaMode) steps = event.deltaY / 6; // this wheel counts lines
    else if (Math.abs(event.deltaY) < 50) steps = event.deltaY / 70; // a pinch has small steps
    zoomBy(2 ** -clamp(steps, -1, 1), offset(event));
  }, { passive: false });

  const ZOOMS = { "+": 2, "=": 2, "-": 0.5, 0: 0 };
  const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

  function isInView() {
    const box = stage.getBoundingClientRect();
    const margin = box.height / 4;
    return box.bottom > margin && box.top < window.innerHeight - margin;
  }

  // The keys work wherever the focus is, so that nobody has to click the map first.
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !isInView()) return;
    const arrow = ARROWS[event.key];
    if (arrow && event.target.matches("select, input")) return;
    if (event.key in ZOOMS) {
      zoomBy(ZOOMS[event.key]);
      stage.focus({ preventScroll: true });
    } else if (arrow?.[0] && event.target === handle) {
      swipe(split - arrow[0] / 20);
    } else if (arrow && zoom > 1) {
      pan(arrow[0] * KEY_STEP, arrow[1] * KEY_STEP);
    } else {
      return;
    }
    event.preventDefault();
    draw();
  });
  for (const button of viewer.querySelectorAll("button")) {
    button.addEventListener("click", () => zoomBy(ZOOMS[button.value]));
  }
  for (const chooser of choosers) chooser.addEventListener("change", choose);
  find(".dates input")?.addEventListener("input", (event) => {
    const stop = event.target.list.options[event.target.value].dataset;
    for (const chooser of choosers) chooser.value = stop[chooser.name];
    find(".dates output").value = stop.title;
    choose();
  });
  // After Back, a browser may restore the lists' values without a "change" event.
  window.addEventListener("pageshow", choose);

  viewer.classList.add("live");
  stage.tabIndex = 0;
  split -= fitted() / 6 / stage.clientWidth || 0; // a third of the way across the picture
  choose();
  new ResizeObserver(draw).observe(stage);
}
