kvproof_layer(picture
  SOURCES differences.cc film.cc page.cc recorder.cc
  USES kvproof::properties nlohmann_json::nlohmann_json)
kvproof_embed(picture page.html page.css state.js widgets.js sections.js player.js)
