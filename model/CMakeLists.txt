kvproof_layer(model SOURCES addresses.cc blocks.cc entries.cc operations.cc tree.cc view.cc
              USES kvproof::vocabulary)
