// The form for the token. It is only shown with a token in the address if that one is wrong.

const address = new URL(location);
document.getElementById("wrong").hidden = !address.searchParams.has("token");
address.searchParams.delete("token");
history.replaceState(null, "", address);
// The form replaces the query, which in an alert's link names the object.
for (const [name, value] of address.searchParams) {
  const field = Object.assign(document.createElement("input"), { type: "hidden", name, value });
  document.querySelector("form").append(field);
}
