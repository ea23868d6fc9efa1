kvproof_layer(model
  SOURCES addresses.cc attention.cc blocks.cc commits.cc entries.cc events.cc operations.cc
          published.cc requests.cc room.cc steps.cc tree.cc view.cc
  USES kvproof::vocabulary)
