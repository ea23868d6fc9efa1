kvproof_layer(picture
  SOURCES film.cc outline.cc page.cc
  USES kvproof::search)
kvproof_embed(picture page.html page.css state.js widgets.js sections.js streams.js player.js)
