// The form for the token. It is only shown with a token in the address if that one is wrong.

document.getElementById("wrong").hidden = !new URLSearchParams(location.search).has("token");
history.replaceState(null, "", location.pathname + location.hash);
