/* The graph part of vlakern.h. */
#ifndef VLAKERN_GRAPH_H
#define VLAKERN_GRAPH_H

#endif
