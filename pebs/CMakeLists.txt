pmukit_library(pebs PUBLIC pmukit_eventdb PRIVATE ${CMAKE_DL_LIBS})
