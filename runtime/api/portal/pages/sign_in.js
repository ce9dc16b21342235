import { signIn } from "../api.js";
import { h } from "../dom.js";
import { field, textInput } from "../widgets.js";

export function signInPage(trouble, then) {
  const token = textInput("token", "", { type: "password", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox" });
  const alert = h("p.error", { role: "alert" }, trouble);
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await signIn(token.value.trim(), remember.checked);
    } catch (error) {
      alert.textContent = error.message;
      return;
    }
    then();
  }
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1.brand", h("img", { src: "portal/icon.svg", alt: "" }), "Stemma"),
    field("Token", token),
    h("label.check", remember, "Stay signed in on this device"),
    alert,
    h("button.primary", "Sign in"),
    h(
      "p.muted",
      ["The token is ", h("code", "STEMMA_TOKEN"), ", or the line in the file ", h("code", "token")],
      [" in the server's data folder. ", h("code", "stemma token"), " makes narrower ones."],
    ),
  );
}
