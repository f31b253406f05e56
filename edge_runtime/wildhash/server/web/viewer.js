// One hit, opened: its picture, its burst, or its sound or video from the moment that matched.

import { $, address, ask, clock, element, fileName, isPlainKey, localTime, percent } from "./page.js";

const MARGIN_S = 2, LONGEST_S = 30;
const at = (frame, what, parameters) => address(`observations/${frame.id}/${what}`, parameters);

export class Viewer {
  #dialog = $("#viewer");
  #hits = [];
  #hit = null;

  constructor(grid, searchLike) {
    this.grid = grid;
    $("#previous").onclick = () => this.#step(-1);
    $("#next").onclick = () => this.#step(1);
    $("#is-right").onclick = () => this.#mark("right");
    $("#is-wrong").onclick = () => this.#mark("wrong");
    $("#like").onclick = () => {
      this.#dialog.close();
      searchLike(this.frame.id);
    };
    this.#dialog.onclose = () => {
      if (this.#dialog.open) return;
      $("#stage").replaceChildren(); // which stops the sound
      grid.focus(this.#hit);
    };
    this.#dialog.onkeydown = (event) => {
      const button = { ArrowLeft: "#previous", ArrowRight: "#next", r: "#is-right", w: "#is-wrong" }[event.key];
      if (button && isPlainKey(event)) $(button).click();
    };
  }

  open(hit) {
    this.#hits = this.grid.hits;
    this.#show(hit);
    this.#dialog.showModal();
  }

  showVerdict() {
    for (const side of ["right", "wrong"]) $(`#is-${side}`).setAttribute("aria-pressed", this.#hit?.verdict === side);
  }

  #step(by) {
    const hit = this.#hits[this.#hits.indexOf(this.#hit) + by];
    if (hit) this.#show(hit);
  }

  async #mark(side) {
    await this.grid.toggle(this.#hit, side);
    this.showVerdict();
  }

  #show(hit) {
    this.#hit = hit;
    this.showVerdict();
    this.#showFrame(hit);
    $("#burst").replaceChildren();
    if (hit.frames > 1 && !hit.heard) this.#showBurst(hit).catch((error) => say(error.message));
  }

  async #showBurst(hit) {
    const frames = await ask(`observations/${hit.id}/burst`);
    if (hit !== this.#hit) return;
    const onclick = (frame) => (event) => {
      $("#burst [aria-current=true]")?.setAttribute("aria-current", false);
      event.currentTarget.setAttribute("aria-current", true);
      this.#showFrame(frame.id === hit.id ? hit : frame);
    };
    $("#burst").replaceChildren(...frames.map((frame, place) => element("li", {}, element(
      "button", { "aria-current": frame.id === hit.id, onclick: onclick(frame) },
      element("img", { loading: "lazy", src: at(frame, "thumbnail"), alt: `Frame ${place + 1} of ${frames.length}` }),
    ))));
  }

  #showFrame(frame) {
    this.frame = frame;
    $("#viewer-title").textContent = `${this.#hits.indexOf(this.#hit) + 1} of ${this.#hits.length}: ${fileName(frame)}`;
    say(frame.available ? "" : "The file is offline. Plug in its card or drive to see all of it.");
    $("#stage").replaceChildren(...(frame.available && frame.kind !== "photo" ? player(frame) : picture(frame)));
    Object.assign($("#original"), { href: at(frame, "media"), hidden: !frame.available });
    const facts = {
      Match: frame.probability == null ? null : `${percent(frame.probability)}, ${frame.confident ? "" : "not "}confident`,
      Time: localTime(frame),
      Moment: frame.start_s === null ? null : `${clock(frame.start_s)} to ${clock(frame.end_s)}`,
      Site: frame.site,
      Position: frame.latitude === null ? null : `${frame.latitude}, ${frame.longitude}`,
      Camera: frame.camera,
      Label: frame.label,
      File: frame.path,
    };
    const known = Object.entries(facts).filter(([, value]) => value);
    $("#facts").replaceChildren(...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  }
}

function say(message) {
  $("#viewer [role=alert]").textContent = message;
}

function picture(frame) {
  if (frame.heard) return [];
  const src = frame.available ? at(frame, "picture") : at(frame, "thumbnail");
  return [element("img", { src, alt: fileName(frame) })];
}

// It plays the original. If the browser cannot, it plays a clip, whose time begins at `offset`.
function player(frame) {
  const start_s = Math.max(0, frame.start_s - MARGIN_S);
  const end_s = Math.min(frame.end_s + MARGIN_S, start_s + LONGEST_S, Math.max(frame.duration_s ?? Infinity, frame.end_s));
  const isVideo = frame.kind === "video";
  const media = element(isVideo ? "video" : "audio", { controls: "", autoplay: "", playsinline: "" });
  let offset = null;
  const fallBack = () => {
    if (!media.isConnected) return;
    if (offset !== null) return say("This browser cannot play the file. Save the original, and open it in a player.");
    offset = start_s;
    media.src = `${at(frame, "clip", { start_s, end_s })}#t=${frame.start_s - offset}`;
  };
  media.onerror = fallBack;
  media.onloadedmetadata = () => isVideo && !media.videoWidth && fallBack(); // It knew only the sound's codec.
  media.src = `${at(frame, "media")}#t=${frame.start_s}`;
  if (!frame.heard) return [media];

  const share = (seconds) => `${(100 * (seconds - start_s)) / (end_s - start_s)}%`;
  const match = element("div", { class: "match" }), playhead = element("div", { class: "playhead" });
  Object.assign(match.style, { left: share(frame.start_s), right: `calc(100% - ${share(frame.end_s)})` });
  const follow = () => {
    playhead.style.left = share(media.currentTime + (offset ?? 0));
    if (!media.paused && media.isConnected) requestAnimationFrame(follow);
  };
  media.onplay = follow;
  const onclick = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    media.currentTime = start_s + ((end_s - start_s) * (event.clientX - left)) / width - (offset ?? 0);
    media.play();
  };
  const top_hz = frame.sample_rate > 96000 ? Math.min(frame.sample_rate, 384000) / 2 : 12000;
  const alt = `Spectrogram from ${clock(start_s)} to ${clock(end_s)}`;
  const image = element("img", { src: at(frame, "spectrogram", { start_s, end_s }), alt });
  const scale = [clock(start_s), `0 to ${top_hz / 1000} kHz`, clock(end_s)].map((text) => element("span", {}, text));
  return [
    element("div", { class: "spectrogram", onclick }, image, match, playhead),
    element("p", { class: "scale" }, ...scale),
    media,
  ];
}
