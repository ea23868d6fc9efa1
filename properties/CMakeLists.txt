foreach(folder search search/reports histories picture device cache cache/explorer kernel wiring engine
        engine/serving manager faults)
  add_subdirectory(${folder})
endforeach()
