// A brush over a photo. After each stroke the painted layer goes to Python as a PNG.
export default function ({ parentElement, data, setStateValue }) {
  const find = (selector) => parentElement.querySelector(selector);
  const canvas = find("canvas");
  const pen = canvas.getContext("2d");
  if (canvas.dataset.photo !== data.id) {
    canvas.dataset.photo = data.id;
    canvas.width = data.width;
    canvas.height = data.height;
    find("img").src = data.photo;
    if (data.painted) {
      const earlier = new Image();
      earlier.onload = () => pen.drawImage(earlier, 0, 0);
      earlier.src = data.painted;
    }
  }

  const send = () => setStateValue("painted", canvas.toDataURL("image/png"));
  const strokeTo = (event) => {
    const box = canvas.getBoundingClientRect();
    const zoom = canvas.width / box.width;
    pen.lineWidth = find("[name=size]").value * zoom;
    pen.lineTo((event.clientX - box.left) * zoom, (event.clientY - box.top) * zoom);
    pen.stroke();
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pen.globalCompositeOperation = find("[name=erase]").checked ? "destination-out" : "source-over";
    Object.assign(pen, { strokeStyle: "#ff00ff", lineCap: "round", lineJoin: "round" });
    pen.beginPath();
    strokeTo(event);
    strokeTo(event); // a line of no length leaves a dot
  };
  canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && strokeTo(event);
  canvas.onpointerup = send;
  find("button").onclick = () => {
    pen.clearRect(0, 0, canvas.width, canvas.height);
    send();
  };
}
