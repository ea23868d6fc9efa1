foreach(folder search search/reports histories picture cache cache/explorer kernel wiring engine manager
        faults)
  add_subdirectory(${folder})
endforeach()
